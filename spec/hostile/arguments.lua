-- Seeded arguments that are mostly of the right type but of the worst values.
local wick = require "wick"

local arguments = {}

local state = 1
local function random(n)
  state = state * 16807 % 2147483647
  return math.floor(state / 7 % n) + 1
end

local function pick(list)
  return list[random(#list)]
end

local function some(most, make)
  local parts = {}
  for i = 1, random(most + 1) - 1 do
    parts[i] = make()
  end
  return "{" .. table.concat(parts, ", ") .. "}"
end

-- Arguments are made as Lua source, so that a failing call can be pasted into a REPL.
local WILD_INTEGERS = { "0", "-1", "-5", "17", "2^31", "-2^31", "2^32 + 1", "2^53", "2^62", "2^63 - 1024", "-2^63" }
local WILD_REALS = { "0/0", "1/0", "-1/0", "1e300", "-1e-300", "0", "-1", "2^63", "-1/(1/0)" }
local DTYPES =
  { "bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float64", "complex64", "complex128" }
local MISFITS =
  { "nil", "true", '"text"', "print", "{}", "{{}}", "{1, {2}}", "0.5", "cycle", "raiser", "freed", "wick.int8" }

local function integer()
  return random(6) == 1 and pick(WILD_INTEGERS) or pick({ "1", "1", "2", "2", "3", "0" })
end

local function position()
  return random(8) == 1 and pick(WILD_INTEGERS) or pick({ "1", "1", "2", "3", "-1", "-2" })
end

local function real()
  return random(4) == 1 and pick(WILD_REALS) or pick({ "0.5", "1", "2", "1e-5" })
end

local function dtype()
  return '"' .. (random(2) == 1 and "float32" or pick(DTYPES)) .. '"'
end

local function shape()
  if random(40) == 1 then return "{" .. ("1, "):rep(15) .. "2}" end
  if random(40) == 1 then return pick({ "{0, 2^40}", "{2^40, 0}", "{2^30, 0, 2^30}", "{1, 1, 0, 2^31}" }) end
  return some(5, function()
    return pick({ "0", "1", "2", "2", "2", "2", "3", "3", "3" })
  end)
end

-- The tensors of one call mostly agree, or few calls would get past their first check.
local usual = {}
local function tensor(of_dtype)
  local kind = of_dtype or (random(5) == 1 and dtype() or usual.dtype)
  local value = random(5) == 1 and pick(random(2) == 1 and WILD_REALS or WILD_INTEGERS) or "nil"
  local form = pick({ "packed", "packed", "packed", "transposed", "strided", "expanded", "shared" })
  local device = random(30) == 1 and "meta" or usual.device
  return ('T(%s, %s, %s, "%s", "%s")'):format(random(3) == 1 and shape() or usual.shape, kind, value, form, device)
end

local function list_of(make)
  return function()
    if random(30) == 1 then return "{" .. (make() .. ", "):rep(40) .. "}" end
    return random(4) == 1 and make() or some(4, make)
  end
end

local function entry()
  return pick({
    position,
    position,
    tensor,
    function()
      return tensor('"bool"')
    end,
    function()
      return tensor('"int64"')
    end,
    list_of(position),
  })()
end

local MAKERS = {
  Tensor = tensor,
  Operand = function()
    return pick({ tensor, tensor, real, integer })()
  end,
  Data = function()
    return some(3, list_of(real))
  end,
  Positions = function()
    return tensor('"int64"')
  end,
  Tensors = list_of(tensor),
  dim = position,
  newdim = position,
  position = position,
  dims = list_of(position),
  positions = list_of(position),
  ints = list_of(integer),
  int = integer,
  float = real,
  floats = list_of(real),
  bool = function()
    return pick({ "true", "false" })
  end,
  string = function()
    return pick({ '""', '"ij,jk->ik"', '"...i,i"', '"ii"', '"same"', '"fro"', '"nuc"', '("a,"):rep(999)', '"%s%n"' })
  end,
  dtype = dtype,
  device = function()
    return pick({ '"cpu"', '"meta"' })
  end,
  format = function()
    return "wick." .. pick({ "contiguous_format", "channels_last", "channels_last_3d" })
  end,
  generator = function()
    return "nil"
  end,
  List = function()
    return some(4, entry)
  end,
}

local last
local function make_tensor(sizes, of_dtype, value, form, device)
  if form == "shared" and last then return last end
  local stored = {}
  for d, size in ipairs(sizes) do
    stored[form == "transposed" and #sizes + 1 - d or d] = form == "expanded" and math.min(size, 1) or size
  end
  if form == "strided" and #stored < 16 then stored[#stored + 1] = 2 end
  local x = wick.empty(stored, { dtype = of_dtype, device = device })
  x:copy_(wick.arange(x:numel()):remainder(3):add(1):view(stored))
  if value and x:numel() > 0 then x:view(-1):narrow(1, -1, 1):copy_(wick.tensor(value, { dtype = "float64" })) end
  if #stored > #sizes then x = x:select(-1, 2) end
  for d = 1, form == "transposed" and math.floor(#sizes / 2) or 0 do
    x = x:transpose(d, -d)
  end
  x = x:expand(sizes)
  last = random(3) == 1 and (x:is_floating_point() or x:is_complex()) and x:detach():requires_grad_():view_as(x) or x
  return last
end

local cycle, freed = {}, wick.ones(1)
cycle[1] = cycle
freed:free()
local raiser = setmetatable({}, { __index = error, __len = error, __tostring = error, __pairs = error })

local load_source = rawget(_G, "loadstring") or load

arguments.random, arguments.pick, arguments.tensor = random, pick, tensor

---Starts the choices afresh, from a seed and a name.
function arguments.seed(seed, name)
  state = seed
  for i = 1, #name do
    state = (state * 131 + name:byte(i)) % 2147483646 + 1
  end
  usual = { shape = shape(), dtype = dtype(), device = random(12) == 1 and "meta" or "cpu" }
end

---The source of a value for a declared parameter.
function arguments.source(parameter)
  if random(40) == 1 then return pick(MISFITS) end
  if parameter.choices then return '"' .. pick(parameter.choices) .. '"' end
  return MAKERS[parameter.type](parameter.type == "Tensor" and parameter.name:find("mask") and '"bool"' or nil)
end

---Runs Lua source that holds such values, with `subject` as its `f`.
function arguments.run(source, subject)
  last = nil
  local chunk = assert(load_source("local wick, f, T, cycle, raiser, freed = ... " .. source))
  return chunk(wick, subject, make_tensor, cycle, raiser, freed)
end

local BUGS = { "did not save", "wrongly declared", "does not fit a frame", "for parameter %d+ of", "has no routine" }

---Whether an error is not one of wick's, or is one that only a mistake inside wick can raise.
function arguments.shows_bug(err)
  local is_bug = not wick.error_kind(err)
  for _, pattern in ipairs(BUGS) do
    is_bug = is_bug or err:find(pattern) ~= nil
  end
  return is_bug
end

return arguments
