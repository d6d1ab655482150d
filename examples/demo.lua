-- Trains a classifier of irises and saves it. Then rebuilds it with no memory, gives it some, loads it and predicts.
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

local Classifier = nn.Module:extend("Classifier")

function Classifier:init(options)
  self.norm = nn.BatchNorm1d(4, options)
  self.hidden = nn.Linear(4, 16, options)
  self.out = nn.Linear(16, 3, options)
end

function Classifier:forward(x)
  return self.out(F.relu(self.hidden(self.norm(x))))
end

-- Every fifth flower is kept for the test. A class is a position in SPECIES.
local SPECIES = { "setosa", "versicolor", "virginica" }
local CLASS_OF = { setosa = 1, versicolor = 2, virginica = 3 }
local train, test, count = { x = {}, y = {} }, { x = {}, y = {} }, 0
for line in io.lines(arg[0]:match("^(.-)[^/\\]*$") .. "iris.csv") do
  local a, b, c, d, species = line:match("^([%d.]+),([%d.]+),([%d.]+),([%d.]+),(%a+)")
  if species then
    count = count + 1
    local part = count % 5 == 0 and test or train
    table.insert(part.x, { tonumber(a), tonumber(b), tonumber(c), tonumber(d) })
    table.insert(part.y, CLASS_OF[species])
  end
end
for _, part in ipairs({ train, test }) do
  part.x, part.y = wick.tensor(part.x), wick.tensor(part.y, { dtype = wick.int64 })
end

print(("1. A small model learns the species of %d irises, and is saved as safetensors.\n"):format(#train.x))
wick.manual_seed(1)
local trained = Classifier()
local optimizer = wick.optim.AdamW(trained:parameters(), { lr = 0.01 })
for epoch = 1, 100 do
  local total = 0
  for _, batch in ipairs(wick.randperm(#train.x):split(60)) do
    optimizer:zero_grad()
    local loss = F.cross_entropy(trained(train.x[batch]), train.y[batch])
    loss:backward()
    optimizer:step()
    total = total + loss:item() * #batch
  end
  if epoch == 1 or epoch % 25 == 0 then print(("epoch %3d: loss %.3f"):format(epoch, total / #train.x)) end
end
local path = os.tmpname()
wick.save(trained:state_dict(), path)

print("\n2. On the meta device a model has shapes but no memory.\n")
local model = Classifier({ device = "meta" })
print(model)
print(model.hidden.weight)

print("\n3. So to() has nothing to move, and says what to do instead.\n")
local _, message = pcall(function()
  model:to("cpu")
end)
print(message)

print("\n4. to_empty() gives it memory, and load_state_dict() fills that from the file.\n")
model:to_empty("cpu")
model:load_state_dict(wick.load(path))
os.remove(path)
print(model.out.bias)

print("\n5. It predicts flowers that it has not seen.\n")
local chances, classes = wick.no_grad(model:eval(), test.x):softmax(2):max(2)
for row = 1, #test.x, 10 do
  local truth, guess = SPECIES[test.y[row]], SPECIES[classes[row]]
  print(
    ("petals of %.1f by %.1f cm: %s (p = %.2f), truly %s"):format(
      test.x[row][3],
      test.x[row][4],
      guess,
      chances[row],
      truth
    )
  )
end
print(("%d of %d are right"):format(classes:eq(test.y):sum():item(), #test.y))
