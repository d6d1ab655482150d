-- Learns which of the files that match a query you tend to pick, and ranks matches by that.
--
--   nvim --headless --clean -c "luafile ranker.lua" -c quit
local wick = require "wick"
local nn = wick.nn

local FILES = vim.split(
  [[src/parser.lua spec/parser_spec.lua docs/parser.md build/cache/parser.lua src/render.lua spec/render_spec.lua
    docs/render.md build/cache/render.lua src/input.lua spec/input_spec.lua docs/input.md build/cache/input.lua
    src/camera.lua spec/camera_spec.lua docs/camera.md build/cache/camera.lua]],
  "%s+"
)
local HISTORY = { pars = "src/parser.lua", render = "src/render.lua", inp = "src/input.lua" }

local function features(query, path)
  local name = vim.fn.fnamemodify(path, ":t:r")
  return {
    vim.startswith(name, query) and 1 or 0,
    #query / #name,
    #vim.split(path, "/") / 3,
    vim.fn.fnamemodify(path, ":e") == "lua" and 1 or 0,
    vim.endswith(name, "_spec") and 1 or 0,
  }
end

local function candidates(query)
  local paths = vim.fn.matchfuzzy(FILES, query)
  local rows = vim.tbl_map(function(path)
    return features(query, path)
  end, paths)
  return paths, wick.tensor(rows)
end

wick.manual_seed(1)
local model = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 1))
local optimizer = wick.optim.Adam(model:parameters(), { lr = 0.05 })

-- Lua's positions are wick's, so the place of the pick in the list is the class to learn.
local function learn(query, picked)
  local paths, rows = candidates(query)
  local target = wick.tensor({ vim.fn.index(paths, picked) + 1 }, { dtype = wick.int64 })
  optimizer:zero_grad()
  nn.functional.cross_entropy(model(rows):t(), target):backward()
  optimizer:step()
end

local function rank(query)
  local paths, rows = candidates(query)
  return vim.tbl_map(function(position)
    return paths[position]
  end, wick.no_grad(model, rows):squeeze(2):argsort({ descending = true }):tolist())
end

for _ = 1, 50 do
  for query, picked in pairs(HISTORY) do
    learn(query, picked)
  end
end

vim.api.nvim_create_user_command("Rank", function(command)
  print(table.concat(rank(command.args), " "))
end, { nargs = 1 })
vim.cmd("Rank came")
