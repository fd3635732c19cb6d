-- Any number of timers, on a platform that has few to give. One job waits for whichever is due first, and
-- runs it in a thread of its own, so a timer costs the platform nothing and cannot be dropped.
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local Timers = require("tributary.driver.timers")

local now = core.now

---@class tributary.PumpPlatform
---@field spawn fun(fn: function) runs `fn` beside its caller
---@field wait fun(event: tributary.Event, due: number)
---@field is_exiting fun(): boolean then every timer is due

---@class tributary.TimerPump
---@field private platform tributary.PumpPlatform
---@field private watchdog tributary.Watchdog
---@field private heap tributary.Timers
---@field private changed tributary.Event
---@field private shift integer the number of the job that is pumping; an earlier one ends
---@field private is_starting boolean? a job for the next shift has been detached
---@field private seen_at number when the job last ran, or -inf if there is none
local TimerPump = {}
TimerPump.__index = TimerPump

-- An nginx timer frees the memory of its threads only when it ends, so the job is replaced often.
local RUNS_IN_A_SHIFT, RUNS_WITHOUT_A_PAUSE = 500, 16
local LONGEST_WAIT, PRESUMED_DEAD_SECONDS = 1, 3

---@param watchdog tributary.Watchdog
---@param platform tributary.PumpPlatform
---@return tributary.TimerPump
function TimerPump.new(watchdog, platform)
  local self = setmetatable({
    platform = platform,
    watchdog = watchdog,
    heap = Timers.new(),
    changed = Event.new(),
    shift = 0,
    seen_at = -math.huge,
  }, TimerPump)
  watchdog:add_patrol(bind(TimerPump.revive, self))
  return self
end

---@private
function TimerPump:start_shift()
  if not self.is_starting then
    self.is_starting = true
    self.watchdog:detach(bind(TimerPump.pump, self))
  end
end

---@package
function TimerPump:revive()
  if self.heap[1] and now() - self.seen_at > PRESUMED_DEAD_SECONDS then
    self:start_shift()
  elseif self.platform.is_exiting() then
    self.changed:pulse()
  end
end

---@package
function TimerPump:pump()
  local platform, heap, runs, shift = self.platform, self.heap, 0, self.shift + 1
  self.shift, self.is_starting = shift, false
  self.changed:pulse()
  self.changed = Event.new()
  while heap[1] and self.shift == shift do
    local timer = heap[1] --[[@as tributary.Timer]]
    self.seen_at = now()
    if timer.due <= now() or platform.is_exiting() then
      heap:remove(timer)
      platform.spawn(timer.run)
      runs = runs + 1
      if runs == RUNS_IN_A_SHIFT then
        self:start_shift()
      elseif runs % RUNS_WITHOUT_A_PAUSE == 0 then
        platform.wait(self.changed, 0)
      end
    else
      platform.wait(self.changed, math.min(timer.due, now() + LONGEST_WAIT))
    end
  end
  self.seen_at = self.shift == shift and -math.huge or self.seen_at
end

---@param timer tributary.Timer
---@param due number? nil takes it out
function TimerPump:schedule(timer, due)
  self.heap:set(timer, due)
  if timer.slot == 1 or not self.heap[1] then
    self.changed:pulse()
  end
  self:revive()
end

return TimerPump
