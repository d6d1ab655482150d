---Averages a module's gradients over the ranks while backward computes them.
---
---Buckets hold the parameters from last to first, which is about the order of backward. Each is sent once it and all
---before it are complete, so every rank sends them in one order, whichever parameters it has used. The end of the pass
---sends the rest, and waits.
local Class = require "wick.class"
local buckets = require "wick.distributed.buckets"
local callbacks = require "wick.autograd.callbacks"
local core = require "wick.core"
local group = require "wick.distributed.group"
local wick = require "wick"

---@class wick.distributed.Reducer
---@field bucket_bytes number
---@field is_paused boolean
---@field parameters wick.distributed.Member[]
---@field hooked table<wick.Tensor, true>
---@field at_end wick.Callback
---@field pass? table
---@overload fun(bucket_bytes: number, afterwards: function): wick.distributed.Reducer
local Reducer = Class("Reducer")

---A module may be wrapped more than once. Its parameters answer to the wrapper that was last called.
---@type table<wick.Tensor, wick.distributed.Reducer>
local reducer_of = setmetatable({}, { __mode = "kv" })

---After the gradients comes a 1 for each that this rank has, so one that no rank has can stay nil.
local function send(bucket)
  local first, count = bucket.members[1].tensor, #bucket.members
  local buffer = first:new_empty({ bucket.count + count }, { dtype = group.reducing_dtype(first.dtype) })
  local marks = buffer:narrow(1, bucket.count + 1, count):fill_(1)
  for i, member in ipairs(bucket.members) do
    local part, grad = buckets.part(bucket, buffer, i), member.tensor.grad
    if grad then
      part:copy_(grad)
    else
      part:zero_()
      marks:select(1, i):zero_()
    end
  end
  bucket.work = group.start("is averaging the gradients " .. buckets.describe(bucket, buffer), "sum", buffer)
  bucket.buffer = wick.keep(buffer)
end

local function receive(bucket)
  local buffer, size = bucket.buffer, group.joined("backward").size
  for i, member in ipairs(bucket.members) do
    local parameter = member.tensor
    if not parameter.grad and buffer:select(1, bucket.count + i):ne(0):item() then
      parameter.grad = wick.empty_like(parameter)
    end
    if parameter.grad then wick.div(buckets.part(bucket, buffer, i), size, { out = parameter.grad }) end
  end
  buffer:free()
end

local function new_pass(list)
  local pass = { buckets = list, sent = 0, bucket_of = {}, arrived = {} }
  for _, bucket in ipairs(pass.buckets) do
    bucket.awaited = #bucket.members
    for _, member in ipairs(bucket.members) do
      pass.bucket_of[member.tensor] = bucket
    end
  end
  return pass
end

local function send_next(pass)
  pass.sent = pass.sent + 1
  wick.scope(wick.no_grad, send, pass.buckets[pass.sent])
end

local function arrive(pass, parameter)
  local bucket = pass.bucket_of[parameter]
  if not bucket then return end
  -- A backward pass inside this one can add to a gradient that has already gone.
  pass.is_stale = pass.is_stale or pass.arrived[parameter]
  if pass.is_stale then return end
  pass.arrived[parameter], bucket.awaited = true, bucket.awaited - 1
  while pass.sent < #pass.buckets and pass.buckets[pass.sent + 1].awaited == 0 do
    send_next(pass)
  end
end

local function finish(pass)
  if pass.is_stale then pass.sent = 0 end
  while pass.sent < #pass.buckets do
    send_next(pass)
  end
  for _, bucket in ipairs(pass.buckets) do
    group.finish(bucket.work)
  end
  for _, bucket in ipairs(pass.buckets) do
    wick.scope(wick.no_grad, receive, bucket)
  end
end

local function on_gradient(self, parameter)
  if not group.world or reducer_of[parameter] ~= self then return end
  local is_first = core.after_backward(self.at_end.token)
  if is_first then
    self.pass = not self.is_paused and new_pass(buckets.of(self.parameters, self.bucket_bytes)) or nil
  end
  if self.pass then arrive(self.pass, parameter) end
end

---@param bucket_bytes number
---@param afterwards function called whenever the gradients have been averaged
function Reducer:init(bucket_bytes, afterwards)
  self.bucket_bytes, self.is_paused, self.parameters = bucket_bytes, false, {}
  self.hooked = setmetatable({}, { __mode = "k" })
  self.at_end = callbacks.add(function()
    local pass = self.pass
    self.pass = nil
    if not pass then return end
    finish(pass)
    afterwards()
  end, function() end)
end

---Takes charge of the parameters that now require gradients.
---@param module wick.nn.Module
function Reducer:watch(module)
  local parameters = {}
  for name, parameter in module:named_parameters() do
    if parameter.requires_grad then
      table.insert(parameters, 1, { name = name, tensor = parameter })
      reducer_of[parameter] = self
      if not self.hooked[parameter] then
        parameter:register_post_accumulate_grad_hook(function(leaf)
          on_gradient(self, leaf)
        end)
        self.hooked[parameter] = true
      end
    end
  end
  self.parameters = parameters
end

return Reducer
