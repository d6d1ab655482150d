---Keeps Lua values alive for the C objects that need them: a hook for its graph, an owner for its memory.
---
---The collector cannot see into C, so such a value is pinned, and a sweep after each collection unpins what C has
---let go of. But a value may refer to a tensor that holds its object, as a hook does to a result, and C would then
---never let go. So the sweep also looks for the holders, handles and plans, that pinned values lead to. If nothing but
---those reaches an object, it copies the ways there as tables, called keepers, makes each holder the anchor of one,
---and unpins the value. The collector then sees the whole cycle. Using an anchor wakes its keeper, which is a pin until
---the next sweep.
---
---A holder that the search misses counts as a use from elsewhere, so a value may stay too long, but never goes early.
local core = require "wick.core"

local pins = {}

---@class wick.Pin
---@field watch userdata holds the C object; the other fields are what is kept for it

---How far a sweep looks, so that it is not felt. In wick's own full collections it has no limit.
local LEAST_VALUES, VALUES_PER_PIN, ENTRIES_PER_TABLE = 2000, 24, 128

---Every pin that lives. An entry goes as soon as its watch is due to be finalised.
---@type table<wick.Pin, userdata>
local watch_of = setmetatable({}, { __mode = "kv" })
---@type table<wick.Pin, true>
local pinned = {}
---The head of a list that C links woken keepers into, through their first items.
local woken = { true }

---Anchoring comes first and unpinning last, so that neither a finaliser nor a lack of memory can leave a gap.
local function hand_over(list, watches, holders)
  local keepers, unpinned = {}, {}
  for i, holder in ipairs(holders) do
    keepers[i] = { false, woken }
    core.anchor(holder, keepers[i])
  end
  local function keeper(number)
    keepers[number] = keepers[number] or {}
    return keepers[number]
  end
  local links = core.private_links(holders, watches)
  for i = 1, #links, 2 do
    local from, to = links[i], keeper(links[i + 1])
    local pin = list[from - #holders]
    table.insert(pin and to or keeper(from), pin or to)
    unpinned[#unpinned + 1] = pin
  end
  for _, pin in ipairs(unpinned) do
    pinned[pin] = nil
    core.note_unpinning()
  end
end

local function sweep()
  if not next(pinned) and woken[1] == true then return end
  -- The handles of a pin that goes now are there for one more cycle, so the search starts from it too.
  local roots, list, watches = {}, {}, {}
  for pin, watch in pairs(watch_of) do
    roots[#roots + 1] = pin
    if core.is_held(watch) then
      list[#list + 1], watches[#list + 1], pinned[pin] = pin, watch, true
    else
      pins.remove(pin)
      core.note_unpinning()
    end
  end
  core.lift_anchors()
  woken[1] = true
  -- A call has read its arguments, which would not wake them again. A full collection ends by waking every anchor.
  local is_full, is_in_call = core.collection_state()
  if #list == 0 or is_in_call and not is_full then return end
  local values = is_full and math.huge or LEAST_VALUES + VALUES_PER_PIN * #roots
  local holders = core.holders_near(roots, values, is_full and math.huge or ENTRIES_PER_TABLE)
  if #holders > 0 then hand_over(list, watches, holders) end
end

local SENTINEL = {}
---Holds the garbage whose finaliser will run the next sweep.
local sentinels = setmetatable({}, { __mode = "v" })

local function await_collection()
  if not sentinels[1] and next(watch_of) then sentinels[1] = core.new_userdata(SENTINEL) end
end

---An error here can only be a lack of memory, and would surface in whatever code of the host's was running.
function SENTINEL.__gc()
  pcall(sweep)
  pcall(await_collection)
end

---Keeps the pin for as long as anything that lives holds the object of its watch.
---@param pin wick.Pin
function pins.add(pin)
  pinned[pin], watch_of[pin] = true, pin.watch
  await_collection()
end

---@param pin wick.Pin
function pins.remove(pin)
  pinned[pin], watch_of[pin] = nil, nil
end

return pins
