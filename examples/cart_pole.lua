-- A policy learns to balance a pole on a cart, by REINFORCE: it makes more likely what went better than usual.
-- The physics is that of Barto, Sutton and Anderson, "Neuronlike adaptive elements that can solve difficult learning
-- control problems" (1983).
local wick = require "wick"
local nn = wick.nn

local CARTS, GOAL, DISCOUNT = 32, 500, 0.99
local GRAVITY, MASS, POLE_MASS, HALF_POLE, SECONDS, FORCES = 9.8, 1.1, 0.1, 0.5, 0.02, { -10, 10 }

---Moves a cart, which is {position, speed, angle, spin}, and tells whether its pole still stands.
local function push(cart, action)
  local position, speed, angle, spin = cart[1], cart[2], cart[3], cart[4]
  local sin, cos = math.sin(angle), math.cos(angle)
  local thrust = (FORCES[action] + POLE_MASS * HALF_POLE * spin ^ 2 * sin) / MASS
  local torque = (GRAVITY * sin - cos * thrust) / (HALF_POLE * (4 / 3 - POLE_MASS * cos ^ 2 / MASS))
  cart[1], cart[2] =
    position + SECONDS * speed, speed + SECONDS * (thrust - POLE_MASS * HALF_POLE * torque * cos / MASS)
  cart[3], cart[4] = angle + SECONDS * spin, spin + SECONDS * torque
  return math.abs(cart[1]) < 2.4 and math.abs(cart[3]) < math.rad(12)
end

wick.manual_seed(1)
local policy = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
local optimizer = wick.optim.Adam(policy:parameters(), { lr = 0.02 })

---Runs the carts side by side. Gives what they saw and did, {time, cart, ...}, and how long each lasted.
local function play()
  local carts, lasted, standing = wick.empty(CARTS, 4):uniform_(-0.05, 0.05):tolist(), {}, CARTS
  local seen, done = {}, {}
  for time = 1, GOAL do
    seen[time] = wick.tensor(carts)
    done[time] = policy(seen[time]):softmax(2):multinomial(1)
    for i, action in ipairs(done[time]:flatten():tolist()) do
      if not lasted[i] and (not push(carts[i], action) or time == GOAL) then
        lasted[i], standing = time, standing - 1
      end
    end
    if standing == 0 then break end
  end
  return wick.stack(seen), wick.stack(done), wick.tensor(lasted)
end

for round = 1, 200 do
  local seen, done, lasted = wick.no_grad(play)
  local mean = lasted:mean():item()
  if mean >= 0.95 * GOAL then
    print(("round %3d: balanced, for %.0f of %d steps on average"):format(round, mean, GOAL))
    break
  end
  if round % 5 == 1 then print(("round %3d: the pole stands for %.0f steps"):format(round, mean)) end

  -- Each step survived earns 1, so an action's return is a geometric series. It is compared with the other carts'.
  local remaining = (lasted - wick.arange(#seen):unsqueeze(2)):clamp(0)
  local playing, returns = remaining:gt(0), (1 - DISCOUNT ^ remaining) / (1 - DISCOUNT)
  local advantages = returns - returns:sum(2, true) / playing:sum(2, true)
  local log_chances = policy(seen):log_softmax(3):gather(3, done):squeeze(3)
  local loss = -(log_chances * advantages * playing):sum() / playing:sum()
  optimizer:zero_grad()
  loss:backward()
  optimizer:step()
end
