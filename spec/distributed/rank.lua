-- One rank of a job: makes a module's checks on a type of device, and keeps count of them in a file.
local utils = require "pl.utils"
local wick = require "wick"

local module, device = arg[1], arg[2]
wick.distributed.init_process_group({ timeout = 300 })
local rank = wick.distributed.get_rank()
if device == "cuda" then wick.cuda.set_device(wick.distributed.get_node_local_rank() % wick.cuda.device_count()) end
wick.set_default_device(device)

for i, check in ipairs(require(module)(device)) do
  check.run(rank, wick.distributed.get_world_size(), device)
  assert(utils.writefile(("%s/passed-%d"):format(os.getenv("TMPDIR"), rank), tostring(i)))
end
