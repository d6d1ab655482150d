---Recurrent networks and their single steps.

local core = require "wick.core"
local layer = require "wick.nn.layer"
local rnn = require "wick.nn.utils.rnn"
local wick = require "wick"

local layers, define = layer.family()

local GATES = { lstm = 4, gru = 3, rnn_tanh = 1, rnn_relu = 1 }
local NONLINEARITY = "{tanh|relu} nonlinearity=tanh"

local function operator_of(self)
  return self._operator or ("rnn_" .. self.nonlinearity)
end

local function reset_parameters(self)
  layer.reset_uniform(self, self.hidden_size, self._weight_names)
end

---Adds one set of weights, in the order that the operators take them.
local function add_weights(self, settings, input_size, suffix)
  local hidden, projection, names = self.hidden_size, self.proj_size or 0, self._weight_names
  local width = GATES[operator_of(self)] * hidden
  local function add(name, shape)
    self[name .. suffix], names[#names + 1] = layer.parameter(shape, settings), name .. suffix
  end
  add("weight_ih", { width, input_size })
  add("weight_hh", { width, projection > 0 and projection or hidden })
  if settings.bias then
    add("bias_ih", { width })
    add("bias_hh", { width })
  end
  if projection > 0 then add("weight_hr", { projection, hidden }) end
end

local function build_network(self, settings)
  local projection, directions = self.proj_size or 0, self.bidirectional and 2 or 1
  if projection >= self.hidden_size then
    self.constructor:blame("proj_size", "ValueError", "Expected less than hidden_size")
  end
  self.constructor:check_as("num_layers", "count", self.num_layers)
  self.bias, self._weight_names = settings.bias, {}
  local input_size = self.input_size
  for level = 0, self.num_layers - 1 do
    add_weights(self, settings, input_size, "_l" .. level)
    if self.bidirectional then add_weights(self, settings, input_size, "_l" .. level .. "_reverse") end
    input_size = directions * (projection > 0 and projection or self.hidden_size)
  end
end

---Calls a method on h, or on each of {h, c}. Anything else is left for the operator to refuse.
local function map_state(state, method, ...)
  if core.is_tensor(state) then return state[method](state, ...) end
  if type(state) ~= "table" or #state ~= 2 then return state end
  return { map_state(state[1], method, ...), map_state(state[2], method, ...) }
end

local function with_state(output, h, c)
  return output, c and { h, c } or h
end

local function run_network(self, input, hx)
  local weights = {}
  for i, name in ipairs(self._weight_names) do
    weights[i] = self[name]
  end
  local operator, bias, count, dropout = wick[operator_of(self)], self.bias, self.num_layers, self.dropout

  if rnn.is_packed(input) then
    local sorted, unsorted = input.sorted_indices, input.unsorted_indices
    if sorted then hx = map_state(hx, "index_select", 2, sorted) end
    local sizes = input.batch_sizes:tolist()
    local data, state =
      with_state(operator(input.data, sizes, hx, weights, bias, count, dropout, self.training, self.bidirectional))
    return rnn.PackedSequence(data, input.batch_sizes, sorted, unsorted),
      unsorted and map_state(state, "index_select", 2, unsorted) or state
  end

  local batched = not core.is_tensor(input) or input.ndim ~= 2
  if not batched then
    input, hx = input:unsqueeze(2), map_state(hx, "unsqueeze", 2)
  end
  local batch_first = batched and self.batch_first
  local output, state =
    with_state(operator(input, hx, weights, bias, count, dropout, self.training, self.bidirectional, batch_first))
  if batched then return output, state end
  return output:squeeze(2), map_state(state, "squeeze", 2)
end

local function flatten_parameters() end

local function network(name, operator, takes)
  local class = define(name, "count input_size, count hidden_size, depth num_layers=1, " .. takes .. layer.OPTIONS, {
    inputs = "any input, any hx=None",
    forward = run_network,
    shows = "$input_size $hidden_size "
      .. (operator == "lstm" and "proj_size? " or "")
      .. "num_layers? bias? batch_first? dropout? bidirectional?",
  })
  class._operator, class.build, class.reset_parameters = operator, build_network, reset_parameters
  -- The weights are used where they lie, so ported code that asks to pack them has nothing to wait for.
  class.flatten_parameters = flatten_parameters
end

local NETWORK = "bool bias=true, bool batch_first=false, probability dropout=0, bool bidirectional=false"
network("RNN", nil, NONLINEARITY .. ", " .. NETWORK)
network("GRU", "gru", NETWORK)
network("LSTM", "lstm", NETWORK .. ", size proj_size=0")

local function build_cell(self, settings)
  self.bias, self._step, self._weight_names = settings.bias, operator_of(self) .. "_cell", {}
  add_weights(self, settings, self.input_size, "")
end

local function run_cell(self, input, hx)
  return wick[self._step](input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
end

local function cell(name, operator, takes)
  local class = define(name, "size input_size, size hidden_size, bool bias=true" .. takes .. layer.OPTIONS, {
    inputs = "Tensor input, any hx=None",
    forward = run_cell,
    shows = "$input_size $hidden_size bias?" .. (operator and "" or " nonlinearity?"),
  })
  class._operator, class.build, class.reset_parameters = operator, build_cell, reset_parameters
end

cell("RNNCell", nil, ", " .. NONLINEARITY)
cell("GRUCell", "gru", "")
cell("LSTMCell", "lstm", "")

return layers
