---Has backward average the gradients of a wrapper's module over the ranks.
local Class = require "wick.class"
local Pass = require "wick.distributed.pass"
local buckets = require "wick.distributed.buckets"
local callbacks = require "wick.autograd.callbacks"
local core = require "wick.core"
local errors = require "wick.errors"
local group = require "wick.distributed.group"

---@class wick.distributed.Reducer
---@field serial integer of its wrapper
---@field bucket_bytes number
---@field afterwards function
---@field is_paused boolean
---@field parameters wick.distributed.Member[] from last to first, which is about the order of backward
---@field hooked table<wick.Tensor, true>
---@field at_end wick.Callback
---@field pass? wick.distributed.Pass
---@field sharers? wick.distributed.Reducer[] all those in the pass, if this one began it
---@overload fun(serial: integer, bucket_bytes: number, afterwards: function): wick.distributed.Reducer
local Reducer = Class("Reducer")

---A module may be wrapped more than once. Its parameters answer to the wrapper that was last called.
---@type table<wick.Tensor, wick.distributed.Reducer>
local reducer_of = setmetatable({}, { __mode = "kv" })

---Has the running backward pass end with this reducer. Gives whether that is new, and there is something to average.
local function enrol(self)
  local is_new = core.after_backward(self.at_end.watch)
  if is_new then
    self.pass, self.sharers = nil, nil
  end
  return is_new and not self.is_paused
end

---The ranks may reach several wrappers in different orders, so all go in one pass, from the last made to the first.
local function begin_pass(self)
  local sharers, pass = { self }, Pass()
  for parameter, other in pairs(reducer_of) do
    if other ~= self and core.backward_reaches(parameter) and enrol(other) then table.insert(sharers, other) end
  end
  table.sort(sharers, function(a, b)
    return a.serial > b.serial
  end)
  for i, each in ipairs(sharers) do
    if i > 1 and each.serial == sharers[i - 1].serial then
      local message = "The ranks cannot tell a DistributedDataParallel from its clone in one backward pass"
      errors.raise("RuntimeError", message, "clone the module inside it, and wrap that")
    end
    pass:add(buckets.of(each.parameters, each.bucket_bytes), each.serial)
    each.pass = pass
  end
  self.sharers = sharers
end

local function on_gradient(self, parameter)
  if not group.world or reducer_of[parameter] ~= self then return end
  if enrol(self) then begin_pass(self) end
  if self.pass then self.pass:arrive(parameter) end
end

local function on_end(self)
  local pass, sharers = self.pass, self.sharers
  self.pass, self.sharers = nil, nil
  if not sharers then return end
  pass:finish()
  for _, each in ipairs(sharers) do
    each.afterwards()
  end
end

---@param serial integer
---@param bucket_bytes number
---@param afterwards function called whenever the gradients have been averaged
function Reducer:init(serial, bucket_bytes, afterwards)
  self.serial, self.bucket_bytes, self.afterwards = serial, bucket_bytes, afterwards
  self.is_paused, self.parameters, self.hooked = false, {}, setmetatable({}, { __mode = "k" })
  self.at_end = callbacks.add(function()
    on_end(self)
  end, function() end)
end

---Takes charge of the parameters that now require gradients.
---@param module wick.nn.Module
function Reducer:watch(module)
  local parameters = {}
  for name, parameter in module:named_parameters() do
    if parameter.requires_grad then
      parameters[#parameters + 1] = { name = name, tensor = parameter }
      reducer_of[parameter] = self
      if not self.hooked[parameter] then
        parameter:register_post_accumulate_grad_hook(function(leaf)
          on_gradient(self, leaf)
        end)
        self.hooked[parameter] = true
      end
    end
  end
  self.parameters = {}
  for i = 1, #parameters do
    self.parameters[i] = parameters[#parameters + 1 - i]
  end
end

return Reducer
