-- Starts jobs on a platform that can drop a timer which it has accepted, as nginx does when it is short
-- of connections or has too many timers running. A repeating timer is renewed even when one of its
-- turns is dropped, so one of those starts whatever was missed.
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local tables = require("tributary.support.tables")

local now = core.now

---@class tributary.PlatformTimers
---@field at fun(delay: number, fn: function): any false or nil if it is refused
---@field every fun(period: number, fn: function): any the same
---@field spawn fun(fn: function) runs `fn` beside its caller

---@class tributary.Watchdog
---@field private platform tributary.PlatformTimers
---@field private unstarted table<integer, { fn: function, since: number }> by their numbers
---@field private jobs integer how many there have been
---@field private patrols function[]
---@field private is_ticking any
local Watchdog = {}
Watchdog.__index = Watchdog

local PERIOD = 0.25

---@param platform tributary.PlatformTimers
---@return tributary.Watchdog
function Watchdog.new(platform)
  return setmetatable({ platform = platform, unstarted = {}, jobs = 0, patrols = {} }, Watchdog)
end

---@package
---@param number integer
function Watchdog:start(number)
  local job = self.unstarted[number]
  if job then
    self.unstarted[number] = nil
    job.fn()
  end
end

---@package
function Watchdog:tick()
  for _, patrol in ipairs(self.patrols) do
    patrol()
  end
  for _, number in ipairs(tables.sorted_keys(self.unstarted)) do
    local job = self.unstarted[number]
    if job and now() - job.since >= PERIOD / 2 then
      self.platform.spawn(bind(Watchdog.start, self, number))
    end
  end
end

---Runs `fn` once, soon, apart from the caller.
---@param fn function it raises nothing
function Watchdog:detach(fn)
  self.jobs = self.jobs + 1
  self.unstarted[self.jobs] = { fn = fn, since = now() }
  local start = bind(Watchdog.start, self, self.jobs)
  self.is_ticking = self.is_ticking or self.platform.every(PERIOD, bind(Watchdog.tick, self))
  if not self.platform.at(0, start) and not self.is_ticking then
    self.platform.spawn(start)
  end
end

---@param patrol function called a few times a second, and when the platform begins to exit; it does not yield
function Watchdog:add_patrol(patrol)
  table.insert(self.patrols, patrol)
end

return Watchdog
