-- Trains for six steps, from the checkpoint at `path` if there is one. Given a `fate`, rank 1 meets it in the fourth.
local wick = require "wick"

local nn, dist = wick.nn, wick.distributed
local path, fate = arg[1], arg[2]

local FATES = {
  killed = function()
    os.execute("kill -KILL $PPID")
  end,
  error = function()
    error("rank 1 has a fault")
  end,
  exit = function()
    os.exit(0)
  end,
  stuck = function()
    os.execute("sleep 100")
  end,
}

dist.init_process_group()
local rank = dist.get_rank()
wick.manual_seed(rank)
local model = nn.DistributedDataParallel(nn.Linear(3, 2))
local optimizer = wick.optim.Adam(model:parameters(), { lr = 0.1 })

local done, file = 0, io.open(path)
if file then
  file:close()
  local parts = { model = {}, optimizer = {}, run = {} }
  for key, tensor in pairs(wick.load(path)) do
    local part, name = key:match("^(%a+)/(.*)$")
    parts[part][name] = tensor
  end
  model:load_state_dict(parts.model)
  optimizer:load_state_dict(parts.optimizer)
  done = parts.run.step:item()
  print("resuming after step " .. ("%d"):format(done))
end

local function save(step)
  local state = { ["run/step"] = wick.tensor(step) }
  for part, owner in pairs({ model = model, optimizer = optimizer }) do
    for name, tensor in pairs(owner:state_dict()) do
      state[part .. "/" .. name] = tensor
    end
  end
  wick.save(state, path)
end

for step = done + 1, 6 do
  if step == 4 and fate then
    dist.barrier()
    if rank == 1 then FATES[fate]() end
    if fate == "stuck" then
      dist.destroy_process_group()
      dist.init_process_group({ timeout = 0.2 })
    end
  end
  wick.manual_seed(10 * step + rank)
  optimizer:zero_grad()
  model(wick.randn(4, 3)):square():mean():backward()
  optimizer:step()
  if rank == 0 then save(step) end
end
