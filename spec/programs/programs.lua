-- Writes random programs into a folder, and checks wick against the results that lie beside them.
local dir = require "pl.dir"
local path = require "pl.path"
local runner = require "spec.programs.runner"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"
local writer = require "spec.programs.writer"

local programs = {}

local RECIPES = {}
for _, family in ipairs(writer.words "elementwise reductions indexing products layers chains") do
  for name, recipe in pairs(require("spec.programs.recipes." .. family)) do
    RECIPES[name] = recipe
  end
end

---Writes a program for each seed, of each recipe whose name matches the pattern.
function programs.write(folder, first_seed, last_seed, pattern)
  wick.save(runner.make_noise(), folder .. "/noise.safetensors")
  for name, recipe in pairs(RECIPES) do
    for seed = first_seed, name:find(pattern or "") and last_seed or 0 do
      local program = writer.new(seed * 4099 + name:byte(1) * 31 + name:byte(-2) * #name)
      recipe(program)
      assert(utils.writefile(("%s/%s-%d.program"):format(folder, name, seed), program:text()))
    end
  end
end

local function each_program(folder, visit)
  local noise, files = wick.load(folder .. "/noise.safetensors"), dir.getfiles(folder, "*.program")
  table.sort(files)
  for _, file in ipairs(files) do
    wick.scope(visit, assert(utils.readfile(file)), noise, path.splitext(file) .. ".safetensors", file)
  end
end

---Saves wick's own results, for another instruction set or number of threads to be checked against.
function programs.record(folder)
  each_program(folder, function(text, noise, results_file)
    local ok, results = pcall(runner.run, text, noise)
    local named = {}
    for i, result in ipairs(ok and results or {}) do
      named[tostring(i)] = result
    end
    if ok then wick.save(named, results_file) end
  end)
end

-- A result in float64 may have come through a narrower dtype, so the program's narrowest decides.
local function tolerance_of(text)
  if text:find("bfloat16") then return 3e-2 end
  if text:find("float16") then return 4e-3 end
  return (text:find('"float32"') or text:find("complex64") or text:find("int%d") or text:find("bool")) and 3e-5 or 1e-9
end

local function typical(x)
  return x:abs():nan_to_num(0, 0, 0):clamp_max(1e3):mean():item()
end

-- An element may be near either reference. How far apart those are shows how much rounding the program amplifies.
local function find_difference(actual, expected, wide, tolerance)
  if actual.dtype ~= expected.dtype or not actual:is_same_size(expected) then
    local form = "is %s of {%s}, not %s of {%s}"
    local shapes = { table.concat(actual.shape, ", "), table.concat(expected.shape, ", ") }
    return form:format(tostring(actual.dtype), shapes[1], tostring(expected.dtype), shapes[2])
  end
  if actual:equal(expected) then return nil end
  actual, expected, wide = actual:reshape(-1), expected:reshape(-1), (wide or expected):reshape(-1)
  local right = actual:eq(expected):logical_or(actual:eq(wide))
  if actual:is_floating_point() then
    actual, expected, wide = actual:double(), expected:double(), wide:double()
    local slack = tolerance * (1 + typical(wide)) + 10 * typical(wide - expected)
    right = actual:isclose(expected, tolerance, slack, true):logical_or(actual:isclose(wide, tolerance, slack, true))
  end
  local wrong = right:logical_not():nonzero()
  if #wrong == 0 then return nil end
  local first, form = wrong:item(1, 1), "has %d wrong elements of %d; number %d is %s, not %s"
  return form:format(#wrong, #right, first, tostring(actual:double()[first]), tostring(wide:double()[first]))
end

local function find_wrong_result(text, results, expected)
  if not expected[tostring(#results)] or expected[tostring(#results + 1)] then return "another number of results" end
  for i, result in ipairs(results) do
    local difference = find_difference(result, expected[tostring(i)], expected[i .. ".wide"], tolerance_of(text))
    if difference then return ("result %d %s"):format(i, difference) end
  end
end

-- Raises what is wrong. Returns whether the program could be compiled too.
local function check_program(text, noise, expected)
  local results = runner.run(text, noise)
  local fault = find_wrong_result(text, results, expected)
  if fault then error(fault, 0) end
  for i, again in ipairs(runner.run(text, noise)) do
    if again:tobytes() ~= results[i]:tobytes() then error(("result %d has other bits in a second run"):format(i), 0) end
  end
  local replayed = runner.replay(text, noise)
  fault = replayed and find_wrong_result(text, replayed, expected)
  if fault then error("when compiled, " .. fault, 0) end
  return replayed ~= nil
end

---Prints each program that gives a wrong result, and then the counts. Returns whether all is well, which takes that
---most programs had results to be checked against, and most of those had a plan.
function programs.check(folder)
  local all, checked, compiled, wrong = 0, 0, 0, 0
  each_program(folder, function(text, noise, results_file, file)
    all = all + 1
    if not path.exists(results_file) then return end
    local ok, outcome = pcall(check_program, text, noise, wick.load(results_file))
    checked, compiled, wrong = checked + 1, compiled + (outcome == true and 1 or 0), wrong + (ok and 0 or 1)
    if not ok then print(("%s: %s\n%s"):format(path.basename(file), outcome, text)) end
  end)
  print(("%d programs, %d checked, %d of those also compiled, %d wrong"):format(all, checked, compiled, wrong))
  return wrong == 0 and checked > all / 2 and compiled >= checked / 2
end

---That, in a process of its own. Returns whether all were right, and what it printed.
function programs.check_with(folder, isa, threads)
  local script = ('os.exit(require("spec.programs.programs").check(%q) and 0 or 1)'):format(path.abspath(folder))
  return support.run_lua(script, ("export WICK_ISA=%s WICK_NUM_THREADS=%d"):format(isa, threads))
end

return programs
