local support = require "spec.support"
local wick = require "wick"

local close, raises, nn = support.close, support.raises, wick.nn
local utils = nn.utils

local function linear(weight)
  local layer = nn.Linear(#weight[1], #weight, false)
  layer:load_state_dict({ weight = wick.tensor(weight) })
  return layer
end

local function keys(module)
  local list = {}
  for key in pairs(module:state_dict()) do
    list[#list + 1] = key
  end
  table.sort(list)
  return list
end

describe("nn.utils", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  it("moves parameters to and from one vector", function()
    local layer = nn.Linear(2, 1)
    utils.vector_to_parameters(wick.tensor({ 1, 2, 3 }), layer:parameters())
    close({ { { 1, 2 } }, { 3 } }, layer:parameters())
    close({ 1, 2, 3 }, utils.parameters_to_vector(layer:parameters()))
    raises("ShapeError", "{3}", utils.vector_to_parameters, wick.ones(4), layer:parameters())
  end)

  it("skips initialisation, and so draws no random numbers", function()
    local state, layer = wick.get_rng_state(), utils.skip_init(nn.Linear, 2, 3)
    assert.same({ true, true }, { layer.weight.is_cpu, state:equal(wick.get_rng_state()) })
  end)

  it("folds a batch norm into the layer before it", function()
    for _, case in ipairs({
      { utils.fuse_conv_bn_eval, nn.Conv1d(2, 3, 2, { bias = false }), { 4, 2, 5 } },
      { utils.fuse_conv_bn_eval, nn.ConvTranspose1d(2, 3, 2), { 4, 2, 5 }, true },
      { utils.fuse_linear_bn_eval, nn.Linear(2, 3), { 4, 2 } },
    }) do
      local fuse, layer, norm, x = case[1], case[2], nn.BatchNorm1d(3, { momentum = 1 }), wick.randn(case[3])
      nn.init.normal_(norm.weight)
      nn.init.normal_(norm.bias)
      norm(layer(x))
      raises("ValueError", "eval", fuse, layer, norm)
      close(norm:eval()(layer:eval()(x)), fuse(layer, norm, case[4])(x), 1e-4)
    end
  end)

  it("splits a weight into length and direction, and joins them again", function()
    local layer = utils.weight_norm(linear({ { 3, 4 }, { 0, 2 } }))
    assert.same({ "weight_g", "weight_v" }, keys(layer))
    close({ { 5 }, { 2 } }, layer.weight_g)
    layer.weight_g:detach():fill_(10)
    local output = layer(wick.tensor({ 1, 0 }))
    close({ 6, 0 }, output)
    output:sum():backward()
    close({ { { 0.6 }, { 0 } }, { { 1.28, -0.96 }, { 5, 0 } } }, { layer.weight_g.grad, layer.weight_v.grad })

    local plain = utils.remove_weight_norm(layer:clone())
    assert.same({ "weight" }, keys(plain))
    close({ { 6, 0 }, { 6, 0 } }, { plain(wick.tensor({ 1, 0 })), layer(wick.tensor({ 1, 0 })) })
    raises("ValueError", "no such normalisation", utils.remove_weight_norm, plain)
    raises("IndexError", "positions start at 1", utils.weight_norm, plain, "weight", 0)
    close(200 ^ 0.5, utils.weight_norm(plain, "weight", false).weight_g)
  end)

  it("divides a weight by its largest singular value", function()
    local layer, x = utils.spectral_norm(linear({ { 0, 4 }, { 1, 0 } }), { n_power_iterations = 10 }), wick.ones(2)
    assert.same({ "weight_orig", "weight_u", "weight_v" }, keys(layer))
    close({ 1, 0.25 }, layer(x))
    layer(x):add(layer(x)):sum():backward()
    close({ { 0.5, -0.125 }, { 0.5, 0.5 } }, layer.weight_orig.grad)
    close({ { { 0, 1 }, { 0.25, 0 } } }, utils.remove_spectral_norm(layer):parameters())
    assert.same({ "weight" }, keys(layer))
  end)
end)
