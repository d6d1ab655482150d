---wick.testing: assertions about tensors, for users' own tests.
local errors = require "wick.errors"
local names = require "wick.names"
local signature = require "wick.signature"
local wick = require "wick"

---@class wick.testing
local testing = {}

---PyTorch's rtol and atol. Other dtypes must be equal.
local TOLERANCES = {
  float16 = { 1e-3, 1e-5 },
  bfloat16 = { 1.6e-2, 1e-5 },
  float32 = { 1.3e-6, 1e-5 },
  float64 = { 1e-7, 1e-7 },
  complex64 = { 1.3e-6, 1e-5 },
  complex128 = { 1e-7, 1e-7 },
}

local ASSERT_CLOSE = signature.new(
  "assert_close",
  "*, float rtol=None, float atol=None, bool equal_nan=false, bool check_device=true, "
    .. "bool check_dtype=true, string msg=None"
)

local function tensor_difference(actual, expected, options)
  for _, field in ipairs({ "shape", "dtype", "device" }) do
    local ours, theirs = signature.show(actual[field]), signature.show(expected[field])
    if ours ~= theirs and options["check_" .. field] ~= false then
      return ("has %s %s, not %s"):format(field, ours, theirs)
    end
  end
  local ours, theirs = TOLERANCES[tostring(actual.dtype)] or { 0, 0 }, TOLERANCES[tostring(expected.dtype)] or { 0, 0 }
  local rtol, atol = options.rtol or math.max(ours[1], theirs[1]), options.atol or math.max(ours[2], theirs[2])
  local dtype = wick.promote_types(actual.dtype, expected.dtype)
  actual, expected = actual:detach():to("cpu", dtype), expected:detach():to("cpu", dtype)
  local wrong = actual:isclose(expected, rtol, atol, options.equal_nan):logical_not()
  local count = wrong:sum():item()
  if count == 0 then return nil end
  local place = wrong:nonzero()[1]:tolist()
  local message = "differs in %d of %d elements, first at %s: %s, not %s (rtol %s, atol %s)"
  local show, a, b = signature.show, tostring(actual:at(place)), tostring(expected:at(place))
  return message:format(count, wrong:numel(), show(place), a, b, show(rtol), show(atol))
end

local function is_scalar(value)
  return type(value) == "number" or type(value) == "boolean"
end

local function difference(actual, expected, options, place)
  if wick.is_tensor(actual) and wick.is_tensor(expected) and actual.is_nested and expected.is_nested then
    actual, expected = actual:unbind(), expected:unbind()
  elseif is_scalar(actual) and is_scalar(expected) then
    local exact = { dtype = wick.float64, device = "cpu" }
    actual, expected = wick.tensor(actual, exact), wick.tensor(expected, exact)
  end
  local found
  if type(actual) == "table" and type(expected) == "table" then
    for _, keys in ipairs({ expected, actual }) do
      for key in pairs(keys) do
        if keys == expected or expected[key] == nil then
          found = found
            or difference(actual[key], expected[key], options, ("%s[%s]"):format(place, signature.show(key)))
        end
      end
    end
    return found
  elseif wick.is_tensor(actual) and wick.is_tensor(expected) then
    found = wick.scope(tensor_difference, actual, expected, options)
  else
    found = ("is %s, not %s"):format(signature.show(actual), signature.show(expected))
  end
  return found and place .. " " .. found
end

---Raises a ValueError unless two tensors, numbers, or tables of them agree in shape, dtype and device, and each element
---is within `atol + rtol * |expected|`.
---@param actual any
---@param expected any
---@param options? table `rtol` and `atol`, `equal_nan`, `check_dtype`, `check_device` and `msg`
function testing.assert_close(actual, expected, options)
  local settings = ASSERT_CLOSE:bind(options)
  if (settings.rtol == nil) ~= (settings.atol == nil) then
    errors.raise("ValueError", "Expected both rtol and atol, or neither, in call to assert_close")
  end
  local found = difference(actual, expected, settings, "actual")
  if found then errors.raise("ValueError", settings.msg or found) end
end

return names.guard(testing, "wick.testing")
