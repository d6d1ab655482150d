-- Builds a model with no memory, gives it some, loads weights into it and predicts.
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

local Xor = nn.Module:extend("Xor")

function Xor:init(options)
  self.hidden = nn.Linear(2, 2, options)
  self.out = nn.Linear(2, 1, options)
end

function Xor:forward(x)
  return self.out(F.relu(self.hidden(x))):sigmoid()
end

-- These stand in for a download: relu(a + b) - 2 relu(a + b - 1) is a xor b.
local path = os.tmpname()
wick.save({
  ["hidden.weight"] = wick.ones(2, 2),
  ["hidden.bias"] = wick.tensor({ 0, -1 }),
  ["out.weight"] = wick.tensor({ { 10, -20 } }),
  ["out.bias"] = wick.tensor({ -5 }),
}, path)

print("1. On the meta device a model has shapes but no memory.\n")
local model = Xor({ device = "meta" })
print(model)
print(model.hidden.weight)

print("\n2. So to() has nothing to move, and says what to do instead.\n")
local _, message = pcall(function()
  model:to("cpu")
end)
print(message)

print("\n3. to_empty() gives it memory, and load_state_dict() fills that from a safetensors file.\n")
model:to_empty("cpu")
model:load_state_dict(wick.load(path))
os.remove(path)
print(model.out.weight)

print("\n4. It predicts.\n")
local inputs = wick.tensor({ { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } })
local chances = wick.no_grad(model:eval(), inputs)
for row = 1, #inputs do
  local a, b, chance = inputs[row][1] == 1, inputs[row][2] == 1, chances[row][1]
  print(("%s xor %s = %s (p = %.3f)"):format(tostring(a), tostring(b), tostring(chance > 0.5), chance))
end
