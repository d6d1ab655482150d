-- Runs a program of writer.lua in wick.
local wick = require "wick"
local writer = require "spec.programs.writer"

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")

local runner = {}

---The values that every input is cut from.
function runner.make_noise()
  local options = { generator = wick.Generator():manual_seed(1) }
  local normal, unit = wick.randn({ writer.NOISE_LENGTH }, options), wick.rand({ writer.NOISE_LENGTH }, options)
  local wild = normal * 4
  for i, value in ipairs({ 0, 0, math.huge, -math.huge, 0 / 0, 60, -100 }) do
    wild:masked_fill_((unit * 150):floor():eq(i), value)
  end
  return { normal = normal, unit = unit * 0.98 + 0.01, coarse = (normal * 2):round() + 0, wild = wild }
end

local Named = {}

local function invoke(fn, ...)
  local arguments, count, keywords = { ... }, select("#", ...), {}
  while getmetatable(arguments[count]) == Named do
    keywords[arguments[count].key] = arguments[count].value
    count = count - 1
  end
  if next(keywords) then
    count = count + 1
    arguments[count] = keywords
  end
  return fn(unpack(arguments, 1, count))
end

local WORDS = { yes = true, no = false }
WORDS.__index = WORDS

function WORDS.list(...)
  return { ... }
end

function WORDS.named(key, value)
  return setmetatable({ key = key, value = value }, Named)
end

function WORDS.call(path, ...)
  local found = wick
  for name in path:gmatch("[^.]+") do
    found = found[name]
  end
  return invoke(found, ...)
end

function WORDS.method(name, x, ...)
  return invoke(x[name], x, ...)
end

function WORDS.dtype(name)
  return wick[name]
end

function WORDS.at(position)
  return position
end

function WORDS.positions(x)
  return x + 1
end

function WORDS.offsets(x)
  return x - 1
end

local function evaluate(text, environment)
  if not setfenv then return assert(load(text, "=program", "t", environment))() end
  return setfenv(assert(loadstring(text, "=program")), environment)()
end

local function cut(noise, start, count, dtype)
  local values = noise:narrow(1, start + 1, count)
  if dtype:find("complex") then values = wick.complex(values, noise:narrow(1, start + 2, count)) end
  return (dtype == "bool" and values:gt(0) or values):to(wick[dtype], { copy = true })
end

local function run(text, noise, inputs)
  local results, variables, words, taken = {}, {}, setmetatable({}, WORDS), 0

  function words.input()
    taken = taken + 1
    return inputs[taken]
  end

  function words.variable(x)
    variables[#variables + 1] = x:detach():requires_grad_()
    return variables[#variables]
  end

  function words.keep(...)
    for _, value in ipairs({ ... }) do
      if wick.is_tensor(value) then
        results[#results + 1] = value
      else
        words.keep(unpack(value))
      end
    end
  end

  evaluate(text, words)
  local roots, weights = {}, {}
  for _, x in ipairs(results) do
    if x.requires_grad then
      roots[#roots + 1], weights[#roots + 1] = x, cut(noise.coarse, 0, x:numel(), tostring(x.dtype)):view(x.shape)
    end
  end
  if #roots > 0 then wick.autograd.backward(roots, weights) end
  for _, x in ipairs(variables) do
    results[#results + 1] = x.grad or wick.zeros_like(x)
  end
  for i, x in ipairs(results) do
    results[i] = x:detach()
  end
  return results
end

-- The inputs are made first, so that they can be the arguments of a compiled function.
local function with_inputs(text, noise, fn)
  local inputs, written, words = {}, {}, setmetatable({}, WORDS)
  function words.input(kind, start, count, dtype, sizes, strides, offset, is_written)
    local memory = cut(noise[kind], start, count, dtype)
    inputs[#inputs + 1] = memory:as_strided(sizes, strides, offset)
    if is_written then written[#written + 1] = memory end
  end
  for line in text:gmatch("input%b()") do
    evaluate(line, words)
  end
  local results = fn(unpack(inputs))
  for _, memory in ipairs(written) do
    results[#results + 1] = memory
  end
  for i, x in ipairs(results) do
    results[i] = x:is_complex() and wick.view_as_real(x) or x
  end
  return results
end

---What the program keeps, the gradients of its variables and the memory that it writes, with complex numbers as pairs.
function runner.run(text, noise)
  return with_inputs(text, noise, function(...)
    return run(text, noise, { ... })
  end)
end

---The same from the replay of a plan, or nil for a program that cannot have one.
function runner.replay(text, noise)
  local runs = 0
  local compiled = wick.compile(function(...)
    runs = runs + 1
    return run(text, noise, { ... })
  end)
  local ok, err = pcall(with_inputs, text, noise, compiled)
  if not ok and err:find("Cannot read a tensor's values while tracing", 1, true) then return nil end
  local results = with_inputs(text, noise, compiled)
  return runs == 1 and results or nil
end

return runner
