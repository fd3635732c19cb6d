-- Has each of a listener's holders look at its record, a few at a time. Thousands at once would keep
-- every autosave waiting.
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local holder_phases = require("tributary.lease.holder_phases")
local tables = require("tributary.support.tables")

local now = core.now

---@class tributary.Sweep: tributary.Timer
---@field private driver tributary.Driver
---@field private waiting tributary.Holder[] the last is next
---@field private looking { holder: tributary.Holder, since: number }[]
local Sweep = {}
Sweep.__index = Sweep

local AT_ONCE, SECONDS_BETWEEN_ROUNDS = 32, 0.03

---@param driver tributary.Driver
---@param holders table<string, tributary.Holder> by stream key
---@return tributary.Sweep
function Sweep.start(driver, holders)
  local self = setmetatable({ driver = driver, waiting = {}, looking = {}, due = 0 }, Sweep)
  for position, name in ipairs(tables.sorted_keys(holders)) do
    self.waiting[position] = holders[name]
  end
  self.run = bind(Sweep.round, self)
  driver:schedule(self, now())
  return self
end

---@return boolean
function Sweep:is_done()
  return not self.waiting[1]
end

---One that gets no answer keeps its place for a duration, so a sweep adds little to an outage.
---@param look { holder: tributary.Holder, since: number }
---@return boolean
local function is_unanswered(look)
  local holder = look.holder
  return holder.phase == "holding"
    and holder.heard_at < look.since
    and now() < look.since + holder.duration
end

---@package
function Sweep:round()
  local looking = tables.filter(self.looking, is_unanswered)
  while self.waiting[1] and #looking < AT_ONCE do
    local holder = table.remove(self.waiting)
    if holder.phase == "holding" then
      table.insert(looking, { holder = holder, since = now() })
      holder:tell(holder_phases.EVENTS.news)
      holder:wake()
    end
  end
  self.looking = looking
  self.driver:schedule(self, self.waiting[1] and now() + SECONDS_BETWEEN_ROUNDS or nil)
end

return Sweep
