-- The background work of one lease: a timer on the driver that acquired it, and a round each time
-- that is due. Nothing runs in the background of a plain script.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local leaving = require("tributary.lease.leaving")

local now = core.now

---@class tributary.Upkeep: tributary.Timer
---@field private holder tributary.Holder
---@field private driver tributary.Driver?
---@field private is_in_round boolean?
local Upkeep = {}
Upkeep.__index = Upkeep

local SHORTEST_TIMEOUT = 3
local SECONDS_BETWEEN_WARNINGS = 60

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

---@package
function Upkeep:round()
  local holder, driver = self.holder, self.driver --[[@as tributary.Driver]]
  local call = Call.begin({ timeout = math.max(holder.duration, SHORTEST_TIMEOUT), upkeep = true })
  if driver.is_exiting and driver.is_exiting() then
    self.is_in_round = true -- every timer is due now, so another would start a second release
    if not holder.is_brief or holder.owner:is_unused(holder) then -- else its last transaction does it
      leaving.release_finally(holder, call)
    end
  elseif not driver.closed and holder.phase ~= "ended" then
    self.is_in_round, self.is_urgent = true, false
    driver:schedule(self, call.deadline + 1) -- in case the host kills this round
    pcall(tend, holder, call)
    self.is_in_round = false
    driver:schedule(self, nil)
    self:hasten(agenda.due_at(holder))
  end
end

return Upkeep
