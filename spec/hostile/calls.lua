-- Calls every declared function with hostile arguments. Each call must return or raise one of wick's errors.
local arguments = require "spec.hostile.arguments"
local core = require "wick.core"
local wick = require "wick"

local random, pick = arguments.random, arguments.pick

local calls = {}

local function call_source(declared)
  local positional, named = {}, {}
  for _, parameter in ipairs(pick(declared.overloads).parameters) do
    if parameter.required and not parameter.keyword_only and #named == 0 then
      positional[#positional + 1] = arguments.source(parameter)
    elseif parameter.required or random(3) == 1 then
      named[#named + 1] = ('["%s"] = %s'):format(parameter.name, arguments.source(parameter))
    end
  end
  if random(15) == 1 then named[#named + 1] = "out = " .. arguments.tensor() end
  if #named > 0 then positional[#positional + 1] = "{" .. table.concat(named, ", ") .. "}" end
  return ("f(%s)"):format(table.concat(positional, ", "))
end

-- Reading all of a result shows a view that reaches outside its storage, and backward shows the derivative.
local function use(result)
  if type(result) == "table" and not getmetatable(result) then result = result[#result] end
  if not wick.is_tensor(result) or core.is_freed(result) or result:numel() > 2 ^ 16 then return end
  result:detach():clone()
  if result.requires_grad then result:backward(wick.ones_like(result)) end
end

local function attempt(source, f)
  local result = arguments.run("return " .. source, f)
  use(result)
  return result
end

-- These change the process for the calls after them, start a driver, or take an address on trust.
local LEFT_OUT = { "^set_memory_limit$", "^set_num_threads$", "cuda", "pin_memory", "from_pointer" }

---The declarations to try, each with its function in `call`.
function calls.targets()
  local targets = {}
  for _, declared in ipairs(core.declarations()) do
    local wanted = true
    for _, pattern in ipairs(LEFT_OUT) do
      wanted = wanted and not declared.path:find(pattern)
    end
    declared.call = rawget(core.namespaces[declared.path:match("^(.*)%.") or ""], declared.name)
    if wanted and type(declared.call) == "function" then targets[#targets + 1] = declared end
  end
  return targets
end

---Makes one call, after telling `announce` its source. Returns what is wrong, if anything is.
function calls.try(target, seed, announce)
  arguments.seed(seed, target.path)
  local source = call_source(target)
  if announce then announce(source) end
  local ok, err = pcall(wick.scope, attempt, source, target.call)
  if not ok and arguments.shows_bug(err) then
    return ("%s, seed %d: %s: %s"):format(target.path, seed, source, tostring(err))
  end
end

return calls
