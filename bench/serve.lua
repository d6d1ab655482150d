-- wick's side of a race. It saves the case's first result, then makes as many calls as each line of input asks for.
local wick = require "wick"

local folder, mode = ...
local inputs = wick.load(folder .. "/inputs.safetensors")
local call = assert(loadfile(folder .. "/case.lua"))(wick, wick.nn, wick.nn.functional, inputs)

local function reply()
  if wick.cuda.is_initialized() then wick.cuda.synchronize() end
  io.write("done\n")
  io.flush()
end

wick[mode == "grad" and "enable_grad" or "no_grad"](function()
  -- safetensors cannot carry complex128.
  local result = call():detach():cpu()
  local tensors = result:is_complex() and { pairs = wick.view_as_real(result) } or { result = result }
  wick.save(tensors, folder .. "/result.safetensors")
  reply()
  for line in io.lines() do
    for _ = 1, tonumber(line) do
      call()
    end
    reply()
  end
end)
