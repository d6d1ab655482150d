---NVIDIA GPUs: choosing a device, waiting for it, its memory, streams and events. See docs/cuda.md.
local core = require "wick.core"
local errors = require "wick.errors"
local names = require "wick.names"
local wick = require "wick"

local internal = core.namespaces.core

---@class wick.cuda
local cuda = {}

---A CUDA device, its index from 0, or nil for the current one.
---@alias wick.cuda.DeviceLike wick.DeviceLike|integer|nil

---@param device wick.cuda.DeviceLike
---@return wick.DeviceLike
local function named(device)
  if type(device) == "number" then return ("cuda:%.14g"):format(device) end
  return device --[[@as wick.DeviceLike?]] or "cuda"
end

---Starts the device, and gives it with its index.
---@param device wick.cuda.DeviceLike
local function resolved(device)
  return (internal.cuda_current_stream(named(device)))
end

---How many devices there are: 0 where the driver is missing.
---@return integer
function cuda.device_count()
  return internal.cuda_device_count()
end

---Whether there is a device. It never raises, and starts none.
---@return boolean
function cuda.is_available()
  return cuda.device_count() > 0
end

---Whether any device has been started.
---@return boolean
function cuda.is_initialized()
  return internal.cuda_is_initialized()
end

---Starts the current device now, rather than at its first use.
function cuda.init()
  resolved(nil)
end

---The index of the device that "cuda" means on this thread.
---@return integer
function cuda.current_device()
  return resolved(nil).index
end

---@param device wick.cuda.DeviceLike
function cuda.set_device(device)
  internal.cuda_set_device(named(device))
end

---Calls `fn(...)` with another current device, and returns its results.
---@param device wick.cuda.DeviceLike
---@param fn function|table
---@return any ...
function cuda.device(device, fn, ...)
  errors.check_callable(fn, 2, "cuda.device")
  local previous = resolved(nil)
  cuda.set_device(device)
  return errors.finally(cuda.set_device, previous, pcall(fn --[[@as function]], ...))
end

---Waits for all of the device's work, and raises any error that it met.
---@param device? wick.cuda.DeviceLike
function cuda.synchronize(device)
  internal.cuda_synchronize(named(device))
end

---@param device? wick.cuda.DeviceLike
---@return { name: string, major: integer, minor: integer, multi_processor_count: integer, total_memory: integer }
function cuda.get_device_properties(device)
  local name, major, minor, multiprocessors, bytes = internal.cuda_properties(named(device))
  return { name = name, major = major, minor = minor, multi_processor_count = multiprocessors, total_memory = bytes }
end

---@param device? wick.cuda.DeviceLike
---@return string
function cuda.get_device_name(device)
  return cuda.get_device_properties(device).name
end

---@param device? wick.cuda.DeviceLike
---@return integer major
---@return integer minor
function cuda.get_device_capability(device)
  local properties = cuda.get_device_properties(device)
  return properties.major, properties.minor
end

---Whether the current device's tensor cores take bfloat16.
---@return boolean
function cuda.is_bf16_supported()
  return cuda.get_device_capability() >= 8
end

---Whether float32 products and convolutions may use the tensor cores, which round their inputs to about three digits.
---It is off at first. With an argument, sets that for the process.
---@param allowed? boolean
---@return boolean
function cuda.allow_tf32(allowed)
  return internal.cuda_allow_tf32(allowed)
end

---The bytes that no program holds, and the device's total.
---@param device? wick.cuda.DeviceLike
---@return integer free
---@return integer total
function cuda.mem_get_info(device)
  return internal.cuda_memory_left(named(device)), cuda.get_device_properties(device).total_memory
end

---@param device? wick.cuda.DeviceLike
---@return wick.MemoryStats
function cuda.memory_stats(device)
  return wick.memory_stats(resolved(device))
end

---The bytes held by live tensors.
---@param device? wick.cuda.DeviceLike
---@return integer
function cuda.memory_allocated(device)
  return cuda.memory_stats(device).allocated_bytes
end

---@param device? wick.cuda.DeviceLike
---@return integer
function cuda.max_memory_allocated(device)
  return cuda.memory_stats(device).peak_bytes
end

---The bytes held by live tensors, or kept for reuse.
---@param device? wick.cuda.DeviceLike
---@return integer
function cuda.memory_reserved(device)
  return cuda.memory_stats(device).reserved_bytes
end

---@param device? wick.cuda.DeviceLike
function cuda.reset_peak_memory_stats(device)
  wick.reset_peak_memory_stats(resolved(device))
end

---Hands the memory that is kept for reuse, on every device and pinned, back to the driver.
function cuda.empty_cache()
  internal.cuda_empty_cache()
end

---Seeds the current device's generator. With no device it does nothing, so that one program runs anywhere.
---@param seed integer
function cuda.manual_seed(seed)
  if cuda.is_available() then wick.manual_seed(seed, "cuda") end
end

---Seeds, and so starts, every device.
---@param seed integer
function cuda.manual_seed_all(seed)
  for index = 0, cuda.device_count() - 1 do
    wick.manual_seed(seed, named(index))
  end
end

---Gives the current device's generator an unpredictable seed.
function cuda.seed()
  if cuda.is_available() then wick.seed("cuda") end
end

---@return integer
function cuda.initial_seed()
  return wick.initial_seed("cuda")
end

---A queue of work on one device. Work in different streams may overlap.
---@class wick.cuda.Stream
---@field device wick.Device
---@field stream_id integer 0 for the default stream
---@field cuda_stream integer its CUstream, for a host that queues work of its own
local Stream = {}
Stream.__index = Stream

---A point in a stream's work.
---@class wick.cuda.Event
---@field package handle userdata
local Event = {}
Event.__index = Event

local function check(value, class, expected, call)
  if getmetatable(value) ~= class then
    errors.raise("TypeError", ("Expected %s but got %s in call to %s"):format(expected, type(value), call))
  end
  return value
end

---One table for each stream, so that `==` compares them.
local streams = {}

---@return wick.cuda.Stream
local function stream_of(device, id)
  local key = device.index .. " " .. id
  streams[key] = streams[key]
    or setmetatable({ device = device, stream_id = id, cuda_stream = internal.cuda_stream_handle(device, id) }, Stream)
  return streams[key]
end

---A stream other than the default. A device has 31, which are handed out in turn.
---@param device? wick.cuda.DeviceLike|{ device: wick.cuda.DeviceLike }
---@return wick.cuda.Stream
function cuda.Stream(device)
  if type(device) == "table" then
    errors.check_options(device, { device = true }, "Stream")
    device = device.device
  end
  return stream_of(internal.cuda_new_stream(named(device)))
end

---@param device? wick.cuda.DeviceLike
---@return wick.cuda.Stream
function cuda.current_stream(device)
  return stream_of(internal.cuda_current_stream(named(device)))
end

---@param device? wick.cuda.DeviceLike
---@return wick.cuda.Stream
function cuda.default_stream(device)
  return stream_of(resolved(device), 0)
end

---Makes the stream, and its device, current on this thread.
---@param stream wick.cuda.Stream
function cuda.set_stream(stream)
  check(stream, Stream, "a stream", "set_stream")
  internal.cuda_set_stream(stream.device, stream.stream_id)
  cuda.set_device(stream.device)
end

---Calls `fn(...)` with the stream and its device current, and returns its results.
---@param stream wick.cuda.Stream
---@param fn function|table
---@return any ...
function cuda.stream(stream, fn, ...)
  check(stream, Stream, "a stream", "cuda.stream")
  errors.check_callable(fn, 2, "cuda.stream")
  local previous_device, previous_stream = resolved(nil), cuda.current_stream(stream.device)
  cuda.set_stream(stream)
  return errors.finally(function(device)
    cuda.set_stream(previous_stream)
    cuda.set_device(device)
  end, previous_device, pcall(fn --[[@as function]], ...))
end

---Waits for the work queued so far, and raises any error that the device met.
function Stream:synchronize()
  check(self, Stream, "a stream", "synchronize")
  internal.cuda_stream_synchronize(self.device, self.stream_id)
end

---Whether the work queued so far is done.
---@return boolean
function Stream:query()
  check(self, Stream, "a stream", "query")
  return internal.cuda_stream_query(self.device, self.stream_id)
end

---Marks the work queued so far.
---@param event? wick.cuda.Event a new one by default
---@return wick.cuda.Event
function Stream:record_event(event)
  event = event or cuda.Event()
  Event.record(event, self)
  return event
end

---Holds this stream's later work back until the event is reached.
---@param event wick.cuda.Event
function Stream:wait_event(event)
  Event.wait(event, self)
end

---Holds this stream's later work back until all that is now in the other is done.
---@param other wick.cuda.Stream
function Stream:wait_stream(other)
  Stream.wait_event(self, Stream.record_event(check(other, Stream, "a stream", "wait_stream")))
end

function Stream:__tostring()
  return ("stream %d of %s"):format(self.stream_id, tostring(self.device))
end

---@param options? { enable_timing: boolean }
---@return wick.cuda.Event
function cuda.Event(options)
  errors.check_options(options, { enable_timing = true }, "Event")
  return setmetatable({ handle = core.cuda_new_event(options and options.enable_timing) }, Event)
end

local function handle_of(event, call)
  return check(event, Event, "an event", call).handle
end

local function numbers_of(stream, call)
  stream = check(stream or cuda.current_stream(), Stream, "a stream", call)
  return stream.device.index, stream.stream_id
end

---Marks the work queued so far in a stream.
---@param stream? wick.cuda.Stream the current one by default
function Event:record(stream)
  core.cuda_event_record(handle_of(self, "record"), numbers_of(stream, "record"))
end

---Holds a stream's later work back until this is reached.
---@param stream? wick.cuda.Stream the current one by default
function Event:wait(stream)
  core.cuda_event_wait(handle_of(self, "wait"), numbers_of(stream, "wait"))
end

---Waits until this is reached, and raises any error that the device met.
function Event:synchronize()
  core.cuda_event_synchronize(handle_of(self, "synchronize"))
end

---Whether this has been reached.
---@return boolean
function Event:query()
  return core.cuda_event_query(handle_of(self, "query"))
end

---The milliseconds from this event to a later one. It waits for both.
---@param later wick.cuda.Event
---@return number
function Event:elapsed_time(later)
  return core.cuda_event_elapsed_time(handle_of(self, "elapsed_time"), handle_of(later, "elapsed_time"))
end

return names.guard(cuda, "wick.cuda")
