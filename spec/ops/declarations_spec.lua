-- Walks every declaration, so that an operator added later is held to the same rules.
local core = require "wick.core"
local support = require "spec.support"
local wick = require "wick"

local unpack = table.unpack or unpack

local function set(words)
  local members = {}
  for word in words:gmatch("%S+") do
    members[word] = true
  end
  return members
end

-- Parsing is part of listing them.
local functions = core.declarations()

local function each_parameter(visit)
  for _, declared in ipairs(functions) do
    for _, overload in ipairs(declared.overloads) do
      for at, parameter in ipairs(overload.parameters) do
        visit(parameter, overload, declared, at)
      end
    end
  end
end

local function find(declared)
  local namespace = core.namespaces[declared.path:match("^(.*)%.") or ""]
  return rawget(namespace, declared.name)
end

local function positions(values)
  return wick.tensor(values, { dtype = "int64" })
end

-- Scalar positions are checked as the arguments are bound, so the others need only have the right types.
local function stand_in(parameter, count)
  local tensor = wick.ones(2, 2, 2, 2)
  local by_type = {
    Tensor = tensor,
    Operand = tensor,
    Data = tensor,
    Tensors = { tensor },
    Positions = positions({ 1 }),
    List = {},
    bool = false,
    string = "a",
    dtype = wick.float32,
    device = "cpu",
    format = wick.contiguous_format,
    choice = parameter.choices and parameter.choices[1],
    dims = { count },
    positions = { count },
    ints = { 1 },
    floats = { 1 },
  }
  if by_type[parameter.type] == nil then return parameter.type:find("dim$") and count or 1 end
  return by_type[parameter.type]
end

local function call_with_zero(declared, overload, at)
  local arguments, keywords, count, dims = {}, {}, 0, 0
  for i, parameter in ipairs(overload.parameters) do
    dims = dims + (parameter.type:find("dim") and 1 or 0)
    local value = stand_in(parameter, dims % 4 + 1)
    if i == at then value = parameter.type:find("s$") and { 0 } or 0 end
    if parameter.required and not parameter.keyword_only then
      arguments[i], count = value, i
    elseif parameter.required or i == at then
      keywords[parameter.name] = value
    end
  end
  arguments[count + 1] = next(keywords) and keywords or nil
  return find(declared)(unpack(arguments, 1, count + 1))
end

local matrix, source, zero = wick.ones(2, 2), wick.ones(1, 2), positions({ 0 })
local zeros, line = positions({ { 0, 1 } }), wick.ones(2)

local function unpool(dims)
  local shape = { unpack({ 1, 1, 1, 1, 1 }, 1, dims + 2) }
  return { wick.ones(shape), zero:view(shape), 2 }
end

-- Positions in tensors are checked by each operator, so these are whole calls that are right but for a 0.
local WITH_ZERO_IN_TENSOR = {
  bincount = { self = { zero } },
  ctc_loss = { targets = { wick.zeros(2, 1, 3), zero:view(1, 1), positions({ 2 }), positions({ 1 }) } },
  ctc_loss_lists = { targets = { wick.zeros(2, 1, 3), zero:view(1, 1), { 2 }, { 1 } } },
  embedding = { input = { zero, matrix } },
  embedding_bag = { input = { zeros, matrix }, offsets = { positions({ 1 }), matrix, zero } },
  gather = { index = { matrix, 1, zeros } },
  index_add = { index = { matrix, 1, zero, source } },
  index_copy = { index = { matrix, 1, zero, source } },
  index_fill = { index = { matrix, 1, zero, 5 } },
  index_reduce = { index = { matrix, 1, zero, source, "prod" } },
  index_select = { index = { matrix, 1, zero } },
  max_unpool1d = { indices = unpool(1) },
  max_unpool2d = { indices = unpool(2) },
  max_unpool3d = { indices = unpool(3) },
  multi_margin_loss = { target = { source, zero } },
  multilabel_margin_loss = { target = { source, zeros } },
  nll_loss = { target = { source, zero } },
  one_hot = { tensor = { zero, 2 } },
  put = { index = { matrix, zero, wick.ones(1) } },
  quantized_embedding = { input = { zero, core.namespaces.quantized.pack(matrix, 8), { 2, 2 } } },
  scatter = { index = { matrix, 1, zeros, source } },
  scatter_add = { index = { matrix, 1, zeros, source } },
  scatter_reduce = { index = { matrix, 1, zeros, source, "sum" } },
  searchsorted = { sorter = { line, 1, { sorter = zeros[1] } } },
  take = { index = { matrix, zero } },
  take_along_dim = { indices = { matrix, zeros, 1 } },
  unravel_index = { indices = { zero, { 2, 2 } } },
}

local HINT = "start at 1"
local SCALAR_POSITIONS = set("dim newdim dims position positions")

describe("the declarations", function()
  it("each have a sentence of documentation", function()
    assert.is_true(#functions > 800)
    for _, declared in ipairs(functions) do
      for _, overload in ipairs(declared.overloads) do
        assert.matches("%.$", overload.doc or "", 1, false, overload.id)
      end
    end
  end)

  it("are described as they are written", function()
    local overload = core.declaration("max").overloads[2]
    assert.same({ { type = "Tensor", name = "values" }, { type = "Positions", name = "indices" } }, overload.results)
    local parameters = core.declaration("flatten").overloads[1].parameters
    assert.same({ true, 1, -1 }, { parameters[1].required, parameters[2].default, parameters[3].default })
    assert.equal("constant", core.declaration("nn.functional.pad").overloads[1].parameters[3].default)
    assert.is_true(core.declaration("sum").overloads[1].parameters[4].keyword_only)
    assert.same(
      { true, true },
      { core.declaration("sin_").inplace, core.declaration("sin").overloads[1].has_derivative }
    )
    assert.is_nil(core.declaration("no_such_function"))
  end)

  it("refuse 0 as any dimension or position", function()
    local count = 0
    each_parameter(function(parameter, overload, declared, at)
      if not SCALAR_POSITIONS[parameter.type] then return end
      local ok, err = pcall(call_with_zero, declared, overload, at)
      local refused = not ok and wick.error_kind(err) == "IndexError" and err:find(HINT, 1, true)
      assert(refused, ("%s's %s: %s"):format(declared.path, parameter.name, tostring(err)))
      count = count + 1
    end)
    assert.is_true(count > 150)
  end)

  it("refuse 0 in any tensor of positions", function()
    each_parameter(function(parameter, overload, declared)
      if parameter.type ~= "Positions" then return end
      local calls = WITH_ZERO_IN_TENSOR[overload.id] or WITH_ZERO_IN_TENSOR[declared.name:match("^(.-)_?$")] or {}
      local arguments = assert(calls[parameter.name], ("add a call for %s's %s"):format(overload.id, parameter.name))
      support.raises("IndexError", HINT, find(declared), unpack(arguments))
    end)
  end)

  it("refuse 0 where a tensor may hold positions or something else", function()
    support.raises("IndexError", HINT, wick.nn.functional.cross_entropy, source, zero)
    support.raises("IndexError", HINT, wick.tensor_split, line, zero)
    support.raises("IndexError", HINT, wick.index_put, line, { zero }, wick.ones(1))
    support.raises("IndexError", HINT, wick.tensordot, matrix, matrix, { { 0 }, { 1 } })
  end)

  it("give a position's type to whatever is named like one", function()
    local named_like_positions = set([[axes axis axis0 axis1 blank destination dim dim0 dim1 dim2 dimension dims end_
      end_dim ignore_index index indices offsets padding_idx position positions sorter source start start_dim]])
    local reasons = {
      ["device.index"] = "a CUDA ordinal",
      ["tensordot.dims"] = "a count",
      ["tile.dims"] = "counts of copies",
    }
    each_parameter(function(parameter, overload)
      local place = overload.id .. "." .. parameter.name
      local is_plain = parameter.type == "int" or parameter.type == "ints"
      assert(not (is_plain and named_like_positions[parameter.name]) or reasons[place], place .. " counts from 0")
    end)
  end)
end)
