-- The Lua half of fuzzer.c: fills the target's corpus with sound files, and gives functions that read and damage one.
local damage = require "spec.parsers.damage"
local targets = require "spec.parsers.targets"
local utils = require "pl.utils"
local wick = require "wick"

local name, folder = ...
local target = assert(targets.by_name[name], "the targets are " .. table.concat(targets.names, ", "))
for i, bytes in ipairs(target.seeds()) do
  assert(utils.writefile(("%s/corpus/seed%d"):format(folder, i), bytes, true))
end
wick.set_num_threads(1)
wick.set_memory_limit(2 ^ 26)

local function read(bytes)
  local fault = damage.fault_in(target, bytes, folder)
  if fault then error(fault, 0) end
end

local function change(bytes, seed)
  return damage.apply(bytes, target.is_text, seed)
end

return read, change
