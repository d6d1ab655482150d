---The base of every optimizer: groups of parameters, the state of each, and saving both.
local core = require "wick.core"
local errors = require "wick.errors"
local flat = require "wick.optim.flat"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

local zero_grad = core.namespaces.core.zero_grad

---@class wick.optim.Group parameters and their options, which may be changed between steps
---@field params wick.Tensor[]
---@field lr number
---@field [string] any

---@class wick.optim.Optimizer
---@field class_name string
---@field defaults table<string, any>
---@field param_groups wick.optim.Group[]
---@field state table<wick.Tensor, table<string, any>>
---@field extend fun(self: wick.optim.Optimizer, name: string): any
---@field protected _tuned_step? function the step, if any, whose plans follow the options without tracing again
local Optimizer = require "wick.class"("Optimizer")

local function copy_of(value)
  if type(value) ~= "table" or getmetatable(value) then return value end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = item
  end
  return copy
end

local function refuse(self, kind, problem, hint)
  errors.raise(kind, ("%s in call to %s"):format(problem, self.class_name), hint)
end

local function check_list(self, params)
  if type(params) == "table" and not tree.is_module(params) and (params[1] ~= nil or next(params) == nil) then
    return
  end
  local hint = tree.is_module(params) and "pass its parameters()"
    or type(params) == "function" and "pass model:parameters(), which is a list"
    or "put it in a list: {...}"
  refuse(self, "TypeError", "Expected a list of tensors or of groups but got " .. signature.show(params), hint)
end

local function check_untouched(self, group)
  local at_start = tracing.current.at_start[group]
  if not at_start or tracing.is_current(at_start) then return end
  local hint = "change them between calls of the compiled function, which follows them"
  errors.raise("RuntimeError", ("The options of %s cannot change inside wick.compile"):format(self.class_name), hint)
end

---Tells the trace all that a step reads in Lua.
local function watch(self, follows_options)
  tracing.watch(self)
  tracing.watch(self.param_groups)
  tracing.watch(self.state)
  for _, state in pairs(self.state) do
    if type(state) == "table" then tracing.watch(state) end
  end
  for _, group in ipairs(self.param_groups) do
    if follows_options then check_untouched(self, group) end
    tracing.watch(group, follows_options and "params" or nil)
    for name, value in pairs(group) do
      if type(value) == "table" and (name == "params" or not follows_options) then tracing.watch(value) end
    end
  end
end

local function keep_state(self, ...)
  wick.keep(self.state)
  return ...
end

---Stands before the class's own `step`, so that wick.compile and wick.scope see a rule of the user's too.
local function watched_step(self, ...)
  if type(self) ~= "table" then errors.raise("TypeError", "Expected an optimizer", "write optimizer:step()") end
  local step = getmetatable(self).step
  local is_tuned = step == self._tuned_step
  if tracing.current then watch(self, is_tuned) end
  if is_tuned then return step(self, ...) end
  return keep_state(self, step(self, ...))
end

---@param params wick.Tensor[]|wick.optim.Group[]
---@param defaults table<string, any> the options of a group that does not set them
function Optimizer:init(params, defaults)
  self.defaults, self.param_groups, self.state, self.step = defaults or {}, {}, {}, watched_step
  check_list(self, params)
  if not params[1] then
    local hint = "a module sees a tensor only as an nn.Parameter, and a list of layers only as an nn.ModuleList"
    refuse(self, "ValueError", "Expected some parameters but got an empty list", hint)
  end
  local has_groups = type(params[1]) == "table" and not tree.is_module(params[1])
  for _, group in ipairs(has_groups and params or { { params = params } }) do
    self:add_param_group(group)
  end
end

---Raises if a group's options are unfit. A class may override it.
---@param group wick.optim.Group
function Optimizer:check_group(group) end -- luacheck: ignore 212

---Hears that the state has been replaced.
---@protected
function Optimizer:_forget() end -- luacheck: ignore 212

---@return wick.Tensor[]
local function parameters_of(self)
  local all = {}
  for _, group in ipairs(self.param_groups) do
    for _, parameter in ipairs(group.params) do
      all[#all + 1] = parameter
    end
  end
  return all
end

local function check_parameters(self, params)
  local seen = {}
  for _, parameter in ipairs(parameters_of(self)) do
    seen[parameter] = true
  end
  for i = 1, #params do
    local parameter = params[i]
    if not wick.is_tensor(parameter) then
      local hint = type(parameter) == "table" and "pass one flat list, such as a module's parameters()" or nil
      refuse(
        self,
        "TypeError",
        ("Expected a tensor as parameter %d but got %s"):format(i, signature.show(parameter)),
        hint
      )
    elseif not parameter.is_leaf then
      refuse(self, "ValueError", ("Parameter %d is not a leaf"):format(i), "use x:detach():requires_grad_()")
    elseif seen[parameter] then
      refuse(self, "ValueError", ("Parameter %d is given twice"):format(i), "put each in one group, once")
    end
    seen[parameter] = true
  end
end

---Adds `{params = ..., lr = ...}`. Options that it leaves out are the optimizer's; it may have fields of your own too.
---@param given table
function Optimizer:add_param_group(given)
  if type(given) ~= "table" or tree.is_module(given) or given.params == nil then
    local hint = "write a group for each module: { {params = a:parameters()}, {params = b:parameters(), lr = 0.1} }"
    refuse(self, "TypeError", "Expected a group with 'params'", hint)
  end
  local group = {}
  for _, source in ipairs({ self.defaults, given }) do
    for name, value in pairs(source) do
      group[name] = copy_of(value)
    end
  end
  if wick.is_tensor(group.params) then group.params = { group.params } end
  check_list(self, group.params)
  check_parameters(self, group.params)
  self:check_group(group)
  wick.keep(group.params)
  tracing.groups[group] = true
  self.param_groups[#self.param_groups + 1] = group
end

local ZERO_GRAD = signature.of_method("zero_grad", "bool set_to_none=true")

---Drops the gradients, or with `false` fills them with zeros.
---@param set_to_none? boolean|{set_to_none: boolean}
function Optimizer:zero_grad(set_to_none)
  if type(self) ~= "table" then errors.raise("TypeError", "Expected an optimizer", "write optimizer:zero_grad()") end
  local groups, drops = self.param_groups, set_to_none == nil or ZERO_GRAD:unpack(set_to_none)
  for i = 1, #groups do
    zero_grad(groups[i].params, drops)
  end
end

---Updates the parameters.
---@param closure? fun(): any computes the loss and its gradients first
---@return any loss what the closure gave
function Optimizer:step(closure) -- luacheck: ignore 212
  local name = self.class_name
  errors.raise("NotImplementedError", name .. " has no step method", ("define function %s:step()"):format(name))
end

---The state and the options, as a flat table of tensors: "state.0.exp_avg", "param_groups.0.lr". As with a module's,
---the state is not copied.
---@return table<string, wick.Tensor>
function Optimizer:state_dict()
  local dict = {}
  for i, group in ipairs(self.param_groups) do
    local fields = copy_of(group)
    fields.params = #group.params
    flat.write(dict, ("param_groups.%d."):format(i - 1), fields)
  end
  for i, parameter in ipairs(parameters_of(self)) do
    local state = self.state[parameter] or {}
    flat.write(dict, ("values.%d."):format(i - 1), state)
    for name, value in pairs(state) do
      if wick.is_tensor(value) then dict[("state.%d.%s"):format(i - 1, name)] = value:detach() end
    end
  end
  return dict
end

local function state_dtype(name, tensor, parameter)
  local is_inexact = tensor:is_floating_point() or tensor:is_complex()
  return name == "step" and wick.float64 or is_inexact and parameter.dtype or tensor.dtype
end

---Whether a state tensor is on its parameter's device and, unless it counts something, of its dtype.
---@param name string
---@param tensor wick.Tensor
---@param parameter wick.Tensor
---@return boolean
function Optimizer.is_placed(name, tensor, parameter)
  return tensor.device == parameter.device and tensor.dtype == state_dtype(name, tensor, parameter)
end

---A copy that is so placed, and is laid out as the parameter is.
---@param name string
---@param tensor wick.Tensor
---@param parameter wick.Tensor
---@return wick.Tensor
function Optimizer.place_state(name, tensor, parameter)
  local options = { device = parameter.device, dtype = state_dtype(name, tensor, parameter) }
  return wick.keep(
    wick.empty_like(tensor:is_same_size(parameter) and parameter or tensor, options):copy_(tensor:detach())
  )
end

---Raises if the state that is being loaded for a parameter is unfit. A class may override it.
---@param state table<string, any>
---@param parameter wick.Tensor
function Optimizer:check_state(state, parameter) end -- luacheck: ignore 212

local function read_state_dict(self, dict)
  local parameters, groups, states = parameters_of(self), {}, {}
  for key, tensor in pairs(dict) do
    local part, number, name = key:match("^([%a_]+)%.(%d+)%.(.+)$")
    local position = part and tonumber(number) + 1
    local parameter = (part == "state" or part == "values") and parameters[position]
    if part == "param_groups" and self.param_groups[position] then
      groups[position] = groups[position] or {}
      groups[position][name] = flat.decode(tensor)
    elseif parameter then
      states[parameter] = states[parameter] or {}
      states[parameter][name] = part == "state" and tensor or flat.decode(tensor)
    else
      flat.refuse(("has the unexpected key '%s'"):format(key), self.class_name)
    end
  end
  return groups, states
end

---Takes a copy of what `state_dict` gave, after checking all of it.
---@param dict table<string, wick.Tensor>
function Optimizer:load_state_dict(dict)
  flat.check(dict)
  local groups, states = read_state_dict(self, dict)
  for i, group in ipairs(self.param_groups) do
    local saved = groups[i]
    if not saved or saved.params ~= #group.params then
      flat.refuse(("has no group %d with %d parameters"):format(i, #group.params), self.class_name)
    end
    for name in pairs(self.defaults) do
      local is_missing = saved[name] == nil and flat.holds(group[name])
      if is_missing then flat.refuse(("lacks the option '%s'"):format(name), self.class_name) end
    end
    saved.params = group.params
    self:check_group(saved)
  end
  for parameter, state in pairs(states) do
    self:check_state(state, parameter)
    for name, value in pairs(state) do
      -- A parameter on meta is yet to be given memory, and its state waits where it is until then.
      if wick.is_tensor(value) then
        state[name] = parameter.is_meta and wick.keep(value:detach():clone())
          or Optimizer.place_state(name, value, parameter)
      end
    end
  end
  self:_forget()
  self.state = states
  for i, group in ipairs(self.param_groups) do
    for name, value in pairs(groups[i]) do
      group[name] = value
    end
  end
end

function Optimizer:__tostring()
  local lines = { self.class_name .. " (" }
  for i, group in ipairs(self.param_groups) do
    local options = {}
    for name, value in pairs(group) do
      if name ~= "params" then options[#options + 1] = ("%s = %s"):format(tostring(name), signature.show(value)) end
    end
    table.sort(options)
    lines[i + 1] = ("  group %d, of %d parameters: %s"):format(i, #group.params, table.concat(options, ", "))
  end
  return table.concat(lines, "\n") .. "\n)"
end

return Optimizer
