---wick info: what this build finds on this machine.
local core = require "wick.core"
local text = require "wick.tools.text"
local wick = require "wick"

---"found", or what the error of a small use says is missing.
local function outcome(use, ...)
  local ok, err = pcall(use, ...)
  if ok then return "found", true end
  return (tostring(err):gsub("^.-%a+Error: ", ""):gsub(" in call to [%w_]+", "", 1):gsub("\nhint: ", "; "))
end

local CUDA_USES = {
  { "NVRTC", wick.exp, { 1 } },
  { "cuBLASLt", wick.matmul, { 64, 64 }, { 64, 64 } },
  { "cuSOLVER", wick.linalg.svdvals, { 64, 64 } },
  { "cuFFT", wick.fft.fft, { 64 } },
  { "cuDNN", wick.conv2d, { 1, 4, 8, 8 }, { 4, 4, 3, 3 } },
}

local function add_cuda(rows)
  local problem, starts = outcome(wick.cuda.init)
  rows[#rows + 1] = not starts and { "cuda", "unavailable: " .. problem } or nil
  for index = 0, starts and wick.cuda.device_count() - 1 or -1 do
    local card = wick.cuda.get_device_properties(index)
    local facts = ("%s, sm_%d%d, %s"):format(card.name, card.major, card.minor, text.bytes(card.total_memory))
    rows[#rows + 1] = { "cuda:" .. index, facts }
  end
  for _, use in ipairs(starts and CUDA_USES or {}) do
    local function try()
      use[2](wick.ones(use[3]), use[4] and wick.ones(use[4])):cpu()
    end
    rows[#rows + 1] = { use[1], (outcome(wick.with_device, "cuda", try)) }
  end
  rows[#rows + 1] = starts and { "NCCL", (outcome(core.open_nccl)) } or nil
end

return function()
  local build = wick.build_info()
  local rows = {
    { "wick", build.version },
    { "Lua", jit and jit.version or _VERSION },
    { "cpu", ("%s, %d threads"):format(build.instruction_set, build.threads) },
  }
  add_cuda(rows)
  rows[#rows + 1] = { "OpenBLAS", (outcome(wick.linalg.eigvals, wick.eye(64))) }
  local libraries = core.probe_libraries()
  for _, title in ipairs(text.sorted_keys(libraries)) do
    local missing = "missing, or left out by SLIM=1; Debian's package is " .. tostring(libraries[title])
    rows[#rows + 1] = { title, libraries[title] == true and "found" or missing }
  end
  print(text.table(rows, "ll"))
end
