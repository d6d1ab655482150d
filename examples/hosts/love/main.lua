-- 200 agents look for food and avoid hunters, each steered by a neural network.
--
--   love .                     plays
--   love . 300 screenshot.png  plays 300 frames, saves the last and reports
local Brain = require "brain"
local ffi = require "ffi"
local wick = require "wick"

local WIDTH, HEIGHT, SIGHT, TURN = 800, 450, 110, 2 * math.pi
local agents, food, hunters = {}, {}, {}
local frames, eaten, thinking = 0, 0, 0
local brain, last_frame, screenshot, allocations

local function scatter(things, count)
  for i = 1, count do
    things[i] = { x = math.random(WIDTH), y = math.random(HEIGHT), angle = math.random() * TURN }
  end
end

local function move(thing, speed)
  thing.x = (thing.x + speed * math.cos(thing.angle)) % WIDTH
  thing.y = (thing.y + speed * math.sin(thing.angle)) % HEIGHT
end

-- Each sense is how near the nearest thing in one sector is.
local function look(agent, things, first_sense)
  for _, thing in ipairs(things) do
    local dx, dy = thing.x - agent.x, thing.y - agent.y
    local nearness = 1 - math.sqrt(dx * dx + dy * dy) / SIGHT
    if nearness > 0.95 and things == food then
      thing.x, thing.y, eaten = math.random(WIDTH), math.random(HEIGHT), eaten + 1
    elseif nearness > 0 then
      local sense = first_sense + math.floor(math.atan2(dy, dx) / TURN * Brain.SECTORS) % Brain.SECTORS
      brain.senses[sense] = math.max(brain.senses[sense], nearness * nearness)
    end
  end
end

local function steer(agent, first_score)
  local x, y = 3 * math.cos(agent.angle), 3 * math.sin(agent.angle)
  for heading = 0, Brain.HEADINGS - 1 do
    local score, angle = brain.scores[first_score + heading], heading / Brain.HEADINGS * TURN
    x, y = x + score * math.cos(angle), y + score * math.sin(angle)
  end
  agent.angle = math.atan2(y, x) + (math.random() - 0.5) / 2
end

function love.load(arguments)
  last_frame, screenshot = tonumber(arguments[1]), arguments[2]
  wick.manual_seed(1)
  scatter(agents, 200)
  scatter(food, 40)
  scatter(hunters, 5)
  brain = Brain.new(#agents)
  allocations = wick.memory_stats().allocations
end

function love.update()
  ffi.fill(brain.senses, ffi.sizeof(brain.senses))
  for i, agent in ipairs(agents) do
    look(agent, food, (i - 1) * Brain.SENSES)
    look(agent, hunters, (i - 1) * Brain.SENSES + Brain.SECTORS)
  end
  local start = love.timer.getTime()
  brain.think()
  frames, thinking = frames + 1, thinking + love.timer.getTime() - start
  for i, agent in ipairs(agents) do
    steer(agent, (i - 1) * Brain.HEADINGS)
    move(agent, 1.5)
  end
  for _, hunter in ipairs(hunters) do
    move(hunter, 1)
  end
end

local function finish(image)
  local file = assert(io.open(screenshot, "wb"))
  file:write(image:encode("png"):getString())
  file:close()
  local made = wick.memory_stats().allocations - allocations
  print(("%d frames, %d eaten, %d tensors made, %.2f ms a frame"):format(frames, eaten, made, thinking / frames * 1e3))
  love.event.quit()
end

local function draw_discs(things, radius, ...)
  love.graphics.setColor(...)
  for _, thing in ipairs(things) do
    love.graphics.circle("fill", thing.x, thing.y, radius)
  end
end

function love.draw()
  love.graphics.clear(0.07, 0.08, 0.11)
  draw_discs(food, 3, 0.5, 0.9, 0.4)
  draw_discs(hunters, 10, 0.95, 0.35, 0.3)
  love.graphics.setColor(1, 0.8, 0.45)
  for _, agent in ipairs(agents) do
    love.graphics.push()
    love.graphics.translate(agent.x, agent.y)
    love.graphics.rotate(agent.angle)
    love.graphics.polygon("fill", 6, 0, -4, 3, -4, -3)
    love.graphics.pop()
  end
  love.graphics.setColor(1, 1, 1)
  love.graphics.print(("%d agents, %d eaten"):format(#agents, eaten), 8, 8)
  if frames == last_frame then love.graphics.captureScreenshot(finish) end
end
