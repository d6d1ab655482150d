local support = require "spec.support"
local wick = require "wick"

local nn, F, close, raises = wick.nn, wick.nn.functional, support.close, support.raises
local rnn = nn.utils.rnn

local DOUBLE = { dtype = "float64" }

-- Each cell's equations, in plain operators. x and y are the input's and the state's shares of the gates.
local STEPS = {
  LSTM = function(x, y, _, c)
    local gates = (x + y):chunk(4, -1)
    c = gates[2]:sigmoid() * c + gates[1]:sigmoid() * gates[3]:tanh()
    return gates[4]:sigmoid() * c:tanh(), c
  end,
  GRU = function(x, y, h, c)
    x, y = x:chunk(3, -1), y:chunk(3, -1)
    local keep = (x[2] + y[2]):sigmoid()
    return (1 - keep) * (x[3] + (x[1] + y[1]):sigmoid() * y[3]):tanh() + keep * h, c
  end,
  RNN = function(x, y, _, c, model)
    return wick[model.nonlinearity](x + y), c
  end,
}

local function by_the_equations(model, input, first_h, first_c)
  local last_h, last_c = {}, {}
  for level = 0, model.num_layers - 1 do
    local halves = {}
    for direction, suffix in ipairs({ "_l" .. level, "_l" .. level .. "_reverse" }) do
      local at, outputs = 2 * level + direction, {}
      local h, c = first_h[at], first_c[at]
      for turn = 1, #input do
        local t = direction == 1 and turn or #input + 1 - turn
        local x = F.linear(input[t], model["weight_ih" .. suffix], model["bias_ih" .. suffix])
        local y = F.linear(h, model["weight_hh" .. suffix], model["bias_hh" .. suffix])
        h, c = STEPS[model.class_name](x, y, h, c, model)
        if model["weight_hr" .. suffix] then h = F.linear(h, model["weight_hr" .. suffix]) end
        outputs[t] = h
      end
      halves[direction], last_h[at], last_c[at] = wick.stack(outputs), h, c
    end
    input = wick.cat(halves, -1)
  end
  return input, wick.stack(last_h), wick.stack(last_c)
end

describe("recurrent layers", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  for _, case in ipairs({
    { "LSTM", "biases", {} },
    { "LSTM", "a projection", { proj_size = 2, bias = false } },
    { "GRU", "biases", {} },
    { "RNN", "tanh", {} },
    { "RNN", "relu", { nonlinearity = "relu" } },
  }) do
    it(("%s with %s follows its equations to the second derivative"):format(case[1], case[2]), function()
      case[3].bidirectional = true
      local model, is_lstm = nn[case[1]](2, 3, 2, case[3]):double(), case[1] == "LSTM"
      local leaves = model:parameters()
      local function leaf(shape)
        leaves[#leaves + 1] = wick.randn(shape, DOUBLE):requires_grad_()
        return leaves[#leaves]
      end
      local input, h, c = leaf({ 4, 2, 2 }), leaf({ 4, 2, case[3].proj_size or 3 }), leaf({ 4, 2, 3 })

      local function derivatives(output, last_h, last_c)
        local loss = output:sin():sum() + last_h:square():sum() + last_c:cos():sum()
        local plain = wick.autograd.grad(loss, leaves, { retain_graph = true })
        local first, size = wick.autograd.grad(loss, leaves, { create_graph = true }), 0
        for _, grad in ipairs(first) do
          size = size + grad:square():sum()
        end
        return { output, last_h, last_c, plain, first, wick.autograd.grad(size, leaves) }
      end
      local output, state = model(input, is_lstm and { h, c } or h)
      local actual = derivatives(output, is_lstm and state[1] or state, is_lstm and state[2] or c)
      close(derivatives(by_the_equations(model, input, h, c)), actual, 1e-9)
      close(output, (wick.no_grad(model, input, is_lstm and { h, c } or h)), 1e-12)
    end)
  end

  it("give what their cell gives, step by step", function()
    local model, cell, input = nn.LSTM(2, 3, { batch_first = true }), nn.LSTMCell(2, 3), wick.randn(5, 2)
    for name, parameter in cell:named_parameters() do
      cell[name] = model[name .. "_l0"]
      assert.same(parameter.shape, cell[name].shape)
    end
    local state
    for t = 1, #input do
      state = { cell(input[t], state) }
    end
    local output, last = model(input:unsqueeze(1))
    close(state, { output[1][5], last[2][1][1] })
  end)

  it("treat each sequence of a packed batch as if it were alone", function()
    local model = nn.LSTM(2, 3, 2, { bidirectional = true })
    local sequences = { wick.randn(2, 2), wick.randn(5, 2), wick.randn(2, 2), wick.randn(3, 2) }
    local h, c = wick.randn(4, 4, 3), wick.randn(4, 4, 3)
    local packed, state = model(rnn.pack_sequence(sequences, { enforce_sorted = false }), { h, c })
    for i, output in ipairs(rnn.unpack_sequence(packed)) do
      local alone, last = model(sequences[i], { h:select(2, i), c:select(2, i) })
      close({ alone, last }, { output, { state[1]:select(2, i), state[2]:select(2, i) } })
    end
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("check their shapes on " .. device, function()
      wick.with_device(device, function()
        local model = nn.GRU(2, 3)
        assert.same({ 4, 0, 3 }, model(wick.ones(4, 0, 2)).shape)
        raises("ShapeError", "2 features", model, wick.ones(4, 1, 5))
        raises("ShapeError", "{1, 1, 3}", model, wick.ones(4, 1, 2), wick.ones(2, 1, 3))
        raises("ShapeError", "one step", model, wick.ones(0, 1, 2))
        raises("ValueError", "{h, c}", nn.LSTM(2, 3), wick.ones(4, 1, 2), { wick.ones(1, 1, 3) })
      end)
    end)
  end
end)

describe("nn.utils.rnn", function()
  local sequences = { wick.tensor({ 1 }), wick.tensor({ 2, 3, 4 }), wick.tensor({ 5, 6 }) }

  it("pads on either side", function()
    assert.same({ { 1, 2, 5 }, { 0, 3, 6 }, { 0, 4, 0 } }, rnn.pad_sequence(sequences):tolist())
    assert.same({ { 9, 9, 1 }, { 2, 3, 4 }, { 9, 5, 6 } }, rnn.pad_sequence(sequences, true, 9, "left"):tolist())
  end)

  it("packs step by step, longest first", function()
    local packed = rnn.pack_sequence(sequences, false)
    close(
      { { 2, 5, 1, 3, 6, 4 }, { 3, 2, 1 }, { 2, 3, 1 } },
      { packed.data, packed.batch_sizes, packed.sorted_indices }
    )
    close({ rnn.pad_sequence(sequences), { 1, 3, 2 } }, { rnn.pad_packed_sequence(packed) })
    raises("ValueError", "enforce_sorted", rnn.pack_sequence, sequences)
  end)
end)
