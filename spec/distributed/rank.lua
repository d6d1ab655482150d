-- One rank of a job: makes a module's checks on a type of device, and says which passed.
local wick = require "wick"

local module, device = ...
wick.distributed.init_process_group({ timeout = 60 })
local rank = wick.distributed.get_rank()
if device == "cuda" then wick.cuda.set_device(wick.distributed.get_node_local_rank() % wick.cuda.device_count()) end
wick.set_default_device(device)

for _, check in ipairs(require(module)(device)) do
  check.run(rank, wick.distributed.get_world_size(), device)
  io.write(("rank %d passed: %s\n"):format(rank, check.name))
  io.flush()
end
