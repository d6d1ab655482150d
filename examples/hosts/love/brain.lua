-- A 64-128-128-8 policy for many agents. The game writes what they sense straight into its input, and reads their
-- scores for eight headings straight from its output.
local ffi = require "ffi"
local wick = require "wick"
local nn = wick.nn

local brain = { SECTORS = 32, SENSES = 64, HEADINGS = 8 }

-- It learns from a rule: go towards food (senses 1 to 32), and three times as hard away from hunters (33 to 64).
local function train()
  local model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8))
  local sectors = (wick.arange(brain.SECTORS) + 0.5) / brain.SECTORS
  local headings = wick.arange(brain.HEADINGS) / brain.HEADINGS
  local agreement = ((sectors:unsqueeze(2) - headings) * (2 * math.pi)):cos()
  local rule = wick.cat({ agreement, agreement * -3 })
  local optimizer = wick.optim.Adam(model:parameters(), { lr = 0.002 })
  local step = wick.compile(function()
    local senses = wick.rand(128, brain.SENSES):square() * wick.rand(128, brain.SENSES):lt(0.08)
    optimizer:zero_grad()
    nn.functional.mse_loss(model(senses), senses:matmul(rule)):backward()
    optimizer:step()
  end)
  for _ = 1, 600 do
    step()
  end
  return model:eval()
end

function brain.new(agents)
  local senses, scores = ffi.new("float[?]", agents * brain.SENSES), ffi.new("float[?]", agents * brain.HEADINGS)
  local input = wick.from_pointer(senses, { agents, brain.SENSES })
  local into = { out = wick.from_pointer(scores, { agents, brain.HEADINGS }) }
  local policy = wick.compile(train())
  local function think()
    policy(input, into)
  end
  think() -- the first call makes the plan
  return { senses = senses, scores = scores, think = think }
end

return brain
