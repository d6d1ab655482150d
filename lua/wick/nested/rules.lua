---Which operators take nested tensors, and how.
local Call = require "wick.nested.call"
local core = require "wick.core"
local dimensions = require "wick.nested.dimensions"
local packing = require "wick.nested.packing"
local wick = require "wick"

---Wraps results that have the layout of `lead`. An argument's own values come back as that argument.
local function rewrap(call, lead, ...)
  local first = call:first()
  local own = packing.of(first)
  return Call.each_result(function(values)
    return own and rawequal(values, own.values) and first or packing.rewrap(lead, values)
  end, ...)
end

---For operators that tell of a tensor, or make a dense one like it.
local function describe(call)
  return call:run_on_values()
end

---For conversions, whose other arguments only say what to convert to.
local function convert(call)
  local own = packing.of(call:first())
  if not own then return call:run_on_values() end
  return rewrap(call, own, call:run_on_values())
end

---Whether an argument broadcasts against the packed values as it would against each member.
local function fits_values(lead, value)
  local packed = packing.of(value)
  if packed then return packing.alike(lead, packed) end
  if not core.is_tensor(value) or value.ndim == 0 then return true end
  local extra = value.ndim - lead.values.ndim
  if lead.shapes or extra > 1 or extra == 1 and #value ~= 1 then return false end
  return lead.dim + extra < 1 or value:size(lead.dim + extra) == 1
end

---A member of length 1 would otherwise broadcast against one of any length.
local function check_lengths(call, lead, other)
  local ndim = packing.member_ndim(lead)
  for dim = 1, #other.lengths == #lead.lengths and packing.member_ndim(other) == ndim and ndim or 0 do
    local ours, theirs = packing.sizes(lead, dim), packing.sizes(other, dim)
    for i = 1, packing.shared_size(lead, dim) ~= 1 and packing.shared_size(other, dim) ~= 1 and #ours or 0 do
      if ours[i] ~= theirs[i] then
        local message = "Member %d has size %d in one nested tensor and %d in the other, in dimension %d,"
        call:raise("ShapeError", message:format(i, ours[i], theirs[i], dim + 1))
      end
    end
  end
end

---Works on a copy, so that a member that fails leaves all as they were.
local function change_by_member(call, lead)
  local target = call:first()
  call:set(call.operator.overloads[1].parameters[1].name, packing.rewrap(lead, lead.values:clone()))
  lead.values:copy_(call:run_by_member(lead, function(members)
    return packing.join(members, not lead.shapes and lead.dim or nil)
  end, true))
  return target
end

local function elementwise(call)
  local lead, fits = call:lead(), true
  local inplace = call.operator.inplace or call:get("inplace")
  if inplace and not packing.of(call:first()) then call:refuse("as the source for a dense tensor") end
  for _, value in pairs(call.arguments) do
    if not fits_values(lead, value) then
      fits = false
      if packing.of(value) then check_lengths(call, lead, packing.of(value)) end
    end
  end
  if fits then
    return rewrap(
      call,
      lead,
      call:run(function(value)
        if core.is_tensor(value) then return value.ndim > lead.values.ndim and value:squeeze(1) or nil end
        return packing.of(value) and packing.of(value).values
      end)
    )
  end
  if inplace then return change_by_member(call, lead) end
  return call:run_by_member(lead, function(members)
    return packing.pack(members, lead.dim)
  end, true)
end

local function where(call)
  if call:get("other") == nil then call:refuse("without values to choose from") end
  return elementwise(call)
end

local function extreme(call)
  return (wick.is_tensor(call:get("other")) and elementwise or dimensions.reduce)(call)
end

---For `equal` and `allclose`.
local function agree(call)
  local a, b = packing.of(call:first()), packing.of(call:get("other"))
  if not (a and b) then return call:refuse("beside dense tensors") end
  if packing.alike(a, b) then return call:run_on_values() end
  if call.operator.name == "allclose" then
    check_lengths(call, a, b)
  elseif #a.lengths ~= #b.lengths then
    return false
  end
  return call:run_by_member(a, function(verdicts)
    for _, verdict in ipairs(verdicts) do
      if not verdict then return false end
    end
    return true
  end)
end

local function matmul(call)
  local lead, other = call:lead(), call:get(call.operator.overloads[1].parameters[2].name)
  local ndim = packing.member_ndim(lead)
  if ndim < 2 then call:refuse("with members of fewer than 2 dimensions") end
  local shares_matrix = core.is_tensor(other) and other.ndim <= 2 and call.operator.name ~= "bmm"
  if shares_matrix and not lead.shapes and lead.dim < ndim then return packing.rewrap(lead, call:run_on_values()) end
  if call.operator.name == "bmm" then call.operator = Call.new("mm").operator end
  return call:run_by_member(lead, function(members)
    return packing.pack(members, ndim - 1)
  end, true)
end

---The heads of a position are put side by side, where the projection that follows wants them.
local function join_heads(members)
  if members[1].ndim ~= 3 then return packing.pack(members, members[1].ndim - 1) end
  for i, member in ipairs(members) do
    members[i] = member:transpose(1, 2)
  end
  return packing.pack(members):transpose(2, 3)
end

local function attention(call)
  return call:run_by_member(call:lead(), join_heads, true)
end

---A gradient for a nested tensor, laid out as its values are.
local function gradient_values(call, packed, gradient)
  local given = packing.of(gradient)
  if not (given and packed) then return gradient end
  if packing.alike(packed, given) then return given.values end
  local same = #packed.lengths == #given.lengths and packing.member_ndim(packed) == packing.member_ndim(given)
  for dim = 1, same and packing.member_ndim(packed) or 0 do
    same = same and packing.same_sizes(packing.sizes(packed, dim), packing.sizes(given, dim))
  end
  if not same then call:raise("ShapeError", "Expected a gradient whose members have the shapes of the tensor's") end
  return packing.join(packing.members(given), not packed.shapes and packed.dim or nil)
end

local function as_list(value)
  return type(value) == "table" and value or { value }
end

---For `backward` and `grad`, whose first two parameters are the outputs and their gradients, or the inputs between.
local function differentiate(call)
  local outputs, inputs = as_list(call:first()), as_list(call:get("inputs"))
  for _, parameter in ipairs(call.operator.overloads[1].parameters) do
    local given = parameter.type:find("^Tensor") and call:get(parameter.name)
    if given then
      local dense = {}
      for i, item in ipairs(as_list(given)) do
        if parameter.name:find("^grad") then item = gradient_values(call, packing.of(outputs[i]), item) end
        dense[i] = packing.of(item) and packing.of(item).values or item
      end
      call:set(parameter.name, type(given) == "table" and dense or dense[1])
    end
  end
  local gradients = call:run_on_values()
  for i, input in ipairs(gradients and inputs or {}) do
    local packed = packing.of(input)
    if packed and gradients[i] then gradients[i] = packing.rewrap(packed, gradients[i]) end
  end
  return gradients
end

local function last(count)
  return dimensions.trailing(function()
    return count
  end)
end

local normalize = dimensions.trailing(function(call)
  return #as_list(call:get("normalized_shape"))
end)

local ELEMENTWISE_FAMILIES = {
  ["Activation functions"] = true,
  ["Arithmetic"] = true,
  ["Bessel and Airy functions"] = true,
  ["Choosing between elements"] = true,
  ["Comparisons"] = true,
  ["Complex numbers"] = true,
  ["Division and remainders"] = true,
  ["Error, gamma and probability functions"] = true,
  ["Logical and bitwise operators"] = true,
  ["Orthogonal polynomials"] = true,
  ["Powers and logarithms"] = true,
  ["Rounding and floating-point parts"] = true,
  ["Trigonometry"] = true,
}

local by_name = {}
for rule, names in pairs({
  [describe] = [[element_size get_device is_complex is_contiguous is_floating_point is_pinned is_signed nelement
    new_empty new_full new_ones new_tensor new_zeros numel result_type]],
  [convert] = [[bfloat16 bool byte cdouble cfloat char clone contiguous cpu cuda data detach double empty_like float
    full_like half imag int long ones_like pin_memory rand_like randint_like randn_like real requires_grad short to type
    type_as zeros_like]],
  [elementwise] = "alpha_dropout bernoulli copy dropout exponential fill normal random uniform zero",
  [where] = "where",
  [extreme] = "max min",
  [agree] = "allclose equal",
  [matmul] = "bmm matmul",
  [attention] = "scaled_dot_product_attention",
  [differentiate] = "backward grad",
  [normalize] = "layer_norm rms_norm",
  [last(0)] = "embedding",
  [last(1)] = "linear",
  [last(2)] = "tril triu",
  [Call.refuse] = "prelu",
  [dimensions.along("dim")] = [[argsort cummax cummin cumprod cumsum glu gumbel_softmax index_select log_softmax
    logcumsumexp narrow normalize slice softmax softmin sort topk unflatten]],
  [dimensions.along("dims")] = "flip",
  [dimensions.split] = "chunk split split_with_sizes unbind",
  [dimensions.reduce] = [[all amax amin aminmax any argmax argmin count_nonzero logsumexp mean median nanmean nansum
    norm prod std std_mean sum var var_mean vector_norm]],
  [dimensions.select] = "select",
  [dimensions.squeeze] = "squeeze",
  [dimensions.unsqueeze] = "unsqueeze",
  [dimensions.flatten] = "flatten",
  [dimensions.permute] = "permute",
  [dimensions.transpose] = "swapaxes swapdims transpose",
  [dimensions.reshape] = "reshape view",
  [dimensions.cat] = "cat concat concatenate",
}) do
  for name in names:gmatch("%S+") do
    by_name[name] = rule
  end
end

---Carries out a call that has a nested tensor among its arguments.
---@param path string the operator's
---@param ... any
---@return any ...
return function(path, ...)
  local call = Call.new(path, ...)
  local operator = call.operator
  if call.arguments.out then call:refuse("with out") end
  local rule = path ~= "linalg.norm" and by_name[operator.name:match("^(.-)_?$")]
  return (rule or ELEMENTWISE_FAMILIES[operator.family] and elementwise or Call.refuse)(call)
end
