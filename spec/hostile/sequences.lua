-- What no single call can do: Lua's own syntax on tensors, and changing a tensor under a graph, a view, an optimizer or
-- a plan that holds it. Each statement must run or raise one of wick's errors.
local arguments = require "spec.hostile.arguments"
local stringx = require "pl.stringx"
local support = require "spec.support"
local wick = require "wick"

local sequences = {}

-- X is one of a few tensors that the statements share, and <type> is a hostile value of a declared type.
local STATEMENTS = stringx.splitlines [[
X = <Tensor>
X = X:detach():requires_grad_()
X = X * X
X = X:exp()
X = X:t()
X = X:view(-1)
X = X:matmul(X)
X = wick.nn.functional.linear(X, X, X)
X = X:softmax(1)
X = X:max(1)
X = X:unbind()[1] or X
X = wick.cat({ X, X })
X = wick.view_as_real(X)
X = X.grad or X
X = X.data
X = X:index(<List>)
X = X + <Operand> - <Operand>
X = (<Operand>) % -X ^ (<Operand>)
local _ = X[<List>], X[<position>], X[X]
X[<List>] = <Operand>
X[<position>] = <Data>
X[X] = X
local _ = #X, X < X, X <= X
local _ = tostring(X), X:tolist(), X:tobytes()
X.data = X
X.data = <Tensor>
X.grad = X
X.grad = nil
X.requires_grad = <bool>
(X.grad or X).data = <Tensor>
(X.grad or X):resize_(<ints>)
X:resize_(<ints>)
X.data:resize_(<ints>)
X:as_strided_(<ints>, <ints>)
X:unsqueeze_(<dim>)
X:t_()
X:detach_()
X:mul_(X)
X:copy_(X)
wick.no_grad(wick.add, X, X, { out = X })
X:free()
X:retain_grad()
X:register_hook(function() return X end)
X:register_hook(function() X:free() X.data = X end)
X:register_hook(function() X:detach_() X:free() error(select(2, pcall(wick.zeros, -1)), 0) end)
X:register_post_accumulate_grad_hook(function(x) x.grad = nil X:free() end)
X:register_hook(function() X:backward(X) end)
X = wick.utils.checkpoint.checkpoint(function(x) X:free() return x * X end, X)
X:register_hook(function(grad) grad:resize_(<ints>) end)
X:apply_(function() X:resize_(<ints>) return 1 end)
X:map_(X, function() X:free() return 1 end)
X:backward(wick.ones_like(X), { retain_graph = true })
X = wick.autograd.grad(X:sum(), X, { create_graph = true })[1]
X:sum():backward()
X:backward(X, { inputs = { X, X } })
X = wick.autograd.grad(X, { X, X }, X, { materialize_grads = true })[2]
X:sum():backward({ create_graph = true })
f.optimizer = wick.optim.Adam({ X })
f.optimizer = wick.optim.SGD({ X, X }, { lr = 1, momentum = 0.5 })
f.optimizer:step()
f.optimizer:step()
wick.nn.utils.clip_grad_norm_({ X, X }, 1)
f.plan = wick.compile(function(x) return x * X + X end)
f.plan = wick.compile(function(x) return X:add_(x):matmul(X) end)
X = f.plan(X)
X = wick.no_grad(f.plan, X)
wick.scope(function() X = X + 1 end)
collectgarbage("step")
]]

local START = stringx.splitlines [[
f[1], f[2], f[3] = <Tensor>, <Tensor>, <Tensor>
f[1] = f[1]:float():detach():clone():requires_grad_()
f.optimizer = wick.optim.Adam({ f[1] })
f[1]:sum():backward() f.optimizer:step() f[2] = f[1] * f[1]
f.plan = wick.compile(function(x) return x * f[1] end)
f[3] = <bool> and f[2]:exp() or f[3]
]]

local function filled(form)
  local source = form:gsub("X", function()
    return ("f[%d]"):format(arguments.random(3))
  end)
  return (
    source:gsub("<(%a+)>", function(type)
      return type == "Tensor" and arguments.tensor() or arguments.source({ type = type, name = "" })
    end)
  )
end

---Runs one sequence, after telling `announce` each statement. Returns what is wrong, if anything is.
function sequences.try(seed, announce)
  arguments.seed(seed, "sequence")
  local sources, shared = {}, { wick.ones(2), wick.ones(2), wick.ones(2) }
  shared.optimizer, shared.plan = wick.optim.SGD({ wick.ones(1):requires_grad_() }), wick.relu
  for _, form in ipairs(START) do
    sources[#sources + 1] = filled(form)
  end
  for _ = 1, 20 do
    sources[#sources + 1] = filled(arguments.pick(STATEMENTS))
  end
  for i, source in ipairs(sources) do
    if announce then announce(source) end
    local ok, err = pcall(arguments.run, source, shared)
    if not ok and arguments.shows_bug(err) then
      return ("sequence %d: %s, after\n%s"):format(seed, tostring(err), table.concat(sources, "\n", 1, i))
    end
  end
end

---Gives what the sequences that `run` tries have left allocated, if anything.
function sequences.leak_in(run)
  local function held_bytes()
    arguments.run("") -- lets go of the last tensor that was made
    return support.held_bytes()
  end
  wick.get_rng_state() -- makes the generator, which stays
  local before = held_bytes()
  run()
  local leaked = held_bytes() - before
  if leaked ~= 0 then return ("the sequences have leaked %d bytes"):format(leaked) end
end

return sequences
