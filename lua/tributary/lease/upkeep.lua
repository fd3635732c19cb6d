-- The background work of one lease: a timer on the driver that acquired it, and a round each time
-- that is due. Nothing runs in the background of a plain script.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local leaving = require("tributary.lease.leaving")
local writes = require("tributary.lease.writes")

local now = core.now

---@class tributary.Upkeep: tributary.Timer
---@field private holder tributary.Holder
---@field private driver tributary.Driver?
---@field private is_in_round boolean?
---@field private round_call tributary.Call the latest round's
local Upkeep = {}
Upkeep.__index = Upkeep

local SHORTEST_TIMEOUT = 3
local SECONDS_BETWEEN_WARNINGS = 60
local OVERDUE_SECONDS = 1 -- a round that is so far past its deadline has been killed by the host

---@param holder tributary.Holder
---@return tributary.Upkeep
function Upkeep.new(holder)
  local self = setmetatable({ holder = holder, driver = Call.background_driver(), due = 0 }, Upkeep)
  self.run = bind(Upkeep.round, self)
  return self
end

---@return boolean
function Upkeep:is_running()
  return self.driver ~= nil and not self.driver.closed
end

---@param call tributary.Call
---@return boolean
function Upkeep:runs_beside(call)
  return self:is_running() and self.driver == call:find_driver()
end

---Brings the next round forward to that time.
---@param due number? nil if there is to be none
function Upkeep:hasten(due)
  if not self.driver then
    return
  elseif not due then
    return self.driver:schedule(self, nil)
  end
  due = math.max(due, now())
  if not self.is_in_round and not (self.slot and self.due <= due) then
    self.driver:schedule(self, due)
  end
end

---Has the next round go ahead of other leases' upkeep.
function Upkeep:make_urgent()
  self.is_urgent = true
end

---@param holder tributary.Holder
local function warn_if_late(holder)
  local owner, lateness = holder.owner, now() - holder.check_at
  local is_late = not holder.retry_at and lateness > holder.duration - agenda.period(holder)
  if is_late and now() >= owner.quiet_until then
    owner.quiet_until = now() + SECONDS_BETWEEN_WARNINGS
    local text =
      "leases are checked %.1f s late: give `step` more time, or the leases a longer duration"
    owner.state_type.logger:warn(text:format(lateness))
  end
end

---@param holder tributary.Holder
---@param call tributary.Call
local function tend(holder, call)
  local was_failing, was_reported = holder.retry_at, holder.is_reported
  if holder.owner:is_unused(holder) then -- the host may have dropped its release
    holder:tell({ name = "leave" })
  elseif not holder.is_brief then
    warn_if_late(holder)
  end
  local returned, failure = pcall(holder.drive, holder, call, "due")
  if not returned then
    failure = failures.adopt("invalid_operation", failure)
    holder:tell({ name = "failed", failure = failure, sent_at = call.started })
  end
  local is_news = holder.retry_at and not was_failing or holder.is_reported and not was_reported
  if failure and is_news and holder.phase ~= "ended" and not call:is_cancelled() then
    holder.game:log("warn", "its upkeep failed, and will be tried again: " .. failure.message)
  end
end

---A round can wait long for other records, those of a transaction or a backup. A newcomer must not take that
---for silence. While the round waits for the holder's own record, one more request would not help.
---@private
---@param call tributary.Call
function Upkeep:keep_watch(call)
  local holder, round = self.holder, self.round_call
  self.driver:schedule(
    self,
    math.min(now() + agenda.period(holder), round.deadline + OVERDUE_SECONDS)
  )
  if not holder.open_write and (holder.queue[1] or holder.heard_at >= round.started) then
    pcall(writes.show_life, holder, call)
    holder:wake()
  end
end

---@package
function Upkeep:round()
  local holder, driver = self.holder, self.driver --[[@as tributary.Driver]]
  local call = Call.begin({ timeout = math.max(holder.duration, SHORTEST_TIMEOUT), upkeep = true })
  if driver.is_exiting and driver.is_exiting() then
    self.is_in_round = true -- every timer is due now, so another would start a second release
    if not holder.is_brief or holder.owner:is_unused(holder) then -- else its last transaction does it
      leaving.release_finally(holder, call)
    end
  elseif driver.closed or holder.phase == "ended" then
    return
  elseif self.is_in_round and now() < self.round_call.deadline + OVERDUE_SECONDS then
    self:keep_watch(call)
  else
    self.is_in_round, self.round_call, self.is_urgent = true, call, false
    driver:schedule(self, now() + agenda.period(holder))
    pcall(tend, holder, call)
    self.is_in_round = false
    driver:schedule(self, nil)
    self:hasten(agenda.due_at(holder))
  end
end

return Upkeep
