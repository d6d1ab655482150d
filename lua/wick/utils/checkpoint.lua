---wick.utils.checkpoint: trades time for memory, by computing a function again in backward.
local amp = require "wick.amp.autocast"
local callbacks = require "wick.autograd.callbacks"
local core = require "wick.core"
local errors = require "wick.errors"
local names = require "wick.names"
local rewind = require "wick.utils.rewind"
local template = require "wick.template"
local tracing = require "wick.tracing"
local varargs = require "wick.varargs"
local wick = require "wick"

local pack, unpack = varargs.pack, varargs.unpack

local OPTIONS = { preserve_rng_state = true, use_reentrant = true }

---Takes the options off the end of the arguments. Any other table is the function's own.
local function take_options(arguments)
  local last = arguments[arguments.n]
  if type(last) ~= "table" or getmetatable(last) or not OPTIONS[next(last) or false] then return {} end
  errors.check_options(last, OPTIONS, "checkpoint")
  arguments[arguments.n], arguments.n = nil, arguments.n - 1
  return last
end

local function tensors_in(values)
  return (select(2, template.of(values)))
end

---Its keys are devices, which stand for their default generators, and generators.
local function random_states(sources)
  local states = {}
  for source in pairs(sources) do
    states[source] = wick.keep(wick.get_rng_state({ [core.kind_of(source)] = source }))
  end
  return states
end

local function set_random_states(states)
  for source, state in pairs(states) do
    wick.set_rng_state(state, { [core.kind_of(source)] = source })
  end
end

local function random_sources(inputs)
  local sources, is_on_cuda = { [wick.device("cpu")] = true }, false
  for _, input in ipairs(inputs) do
    if input.is_cuda then
      sources[input.device], is_on_cuda = true, true
    end
  end
  if not is_on_cuda and wick.cuda.is_initialized() then sources[wick.device("cuda")] = true end
  for _, generator in pairs(core.generators) do
    if generator.device.type ~= "meta" then sources[generator] = true end
  end
  return sources
end

local function recomputer(run, changed, states)
  local device, autocast = wick.get_default_device(), amp.settings()
  return function()
    local present = random_states(states)
    set_random_states(states)
    local results = errors.finally(
      set_random_states,
      present,
      pcall(amp.with_settings, autocast, wick.with_device, device, wick.enable_grad, rewind.replay, run, changed)
    )
    return tensors_in(results)
  end
end

local checkpoint = {}

---Calls `fn(...)`, but keeps only its arguments for backward, which calls it again with the same random numbers and
---buffers. A last table may hold `preserve_rng_state`, and `use_reentrant`, which changes nothing.
---@param fn function|table
---@return any ...
function checkpoint.checkpoint(fn, ...)
  errors.check_callable(fn, 1, "checkpoint")
  local arguments = pack(...)
  local options = take_options(arguments)
  -- A plan decides for itself what to keep.
  if tracing.current or not wick.is_grad_enabled() then return fn(unpack(arguments, 1, arguments.n)) end
  local inputs = wick.keep(tensors_in(arguments))
  local states = options.preserve_rng_state == false and {} or random_states(random_sources(inputs))
  local since = core.next_serial()
  local function run()
    return pack(fn(unpack(arguments, 1, arguments.n)))
  end
  local results, changed = rewind.record(run)
  callbacks.add(recomputer(run, changed, states), core.checkpoint, inputs, tensors_in(results), since)
  return unpack(results, 1, results.n)
end

---Runs a Sequential, or an array of functions, in `segments` pieces, and checkpoints all but the last.
---@param functions table
---@param segments integer
---@param input wick.Tensor
---@param options? { preserve_rng_state: boolean?, use_reentrant: boolean? }
---@return wick.Tensor
function checkpoint.checkpoint_sequential(functions, segments, input, options)
  errors.check_options(options, OPTIONS, "checkpoint_sequential")
  local count = type(functions) == "table" and #functions or 0
  if type(segments) ~= "number" or segments % 1 ~= 0 or segments < 1 or segments > count then
    errors.raise("ValueError", ("Expected 1 to %d segments in call to checkpoint_sequential"):format(count))
  end
  local function run(first, last, x)
    for i = first, last do
      x = functions[i](x)
    end
    return x
  end
  local size, preserves = math.floor(count / segments), not options or options.preserve_rng_state ~= false
  for first = 1, size * (segments - 1), size do
    input = checkpoint.checkpoint(run, first, first + size - 1, input, { preserve_rng_state = preserves })
  end
  return run(size * (segments - 1) + 1, count, input)
end

getmetatable(names.guard(checkpoint, "wick.utils.checkpoint")).__call = function(_, ...)
  return checkpoint.checkpoint(...)
end

return checkpoint
