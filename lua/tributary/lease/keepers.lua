-- The background work of a host's leases. Each loop, and nginx, has one keeper: a heap of
-- appointments, and a pump that starts a round for each as it comes due.
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local duties = require("tributary.lease.duties")
local Event = require("tributary.driver.event")
local rules = require("tributary.lease.rules")
local Timers = require("tributary.driver.timers")

local now = core.now

---@class tributary.Appointment: tributary.Timed
---@field holder tributary.Holder
---@field keeper tributary.Keeper
---@field round function

---@class tributary.Keeper
---@field driver tributary.Driver
---@field logger tributary.Logger
---@field heap tributary.Timers
---@field changed tributary.Event
---@field rounds integer under way
---@field is_pumping boolean?
---@field is_exiting boolean?
---@field quiet_until number

---@class tributary.Keepers
---@field private logger tributary.Logger
---@field private by_driver table<tributary.Driver, tributary.Keeper>
local Keepers = {}
Keepers.__index = Keepers

local MOST_ROUNDS = 48
local ROUND = { timeout = 30 }
-- An nginx timer frees its memory only when it ends.
local SHIFT_SECONDS = 60
local SECONDS_BETWEEN_WARNINGS = 60

---@param logger tributary.Logger
---@return tributary.Keepers
function Keepers.new(logger)
  return setmetatable({ logger = logger, by_driver = {} }, Keepers)
end

---@param appointment tributary.Appointment
local function round(appointment)
  local holder, keeper, call = appointment.holder, appointment.keeper, Call.begin(ROUND)
  local returned, problem = true, nil
  if not holder.ended then
    returned, problem = pcall(duties.tend, call, holder)
  end
  local has_failed = not holder.ended and (problem ~= nil or not returned)
  if has_failed and not holder.has_failed and not call:is_cancelled() then
    keeper.logger:warn(
      ("the lease on %s will be tried again: %s"):format(holder.entity:name(), tostring(problem))
    )
  end
  holder.has_failed, keeper.rounds = has_failed, keeper.rounds - 1
  if not holder.ended and not (holder.leaving and keeper.is_exiting) then
    local due = rules.next_due(holder.plan, now(), has_failed)
    appointment.due = has_failed and due or math.min(appointment.due, due)
    keeper.heap:add(appointment)
  end
  if appointment.slot == 1 or keeper.rounds == 0 or keeper.rounds == MOST_ROUNDS - 1 then
    keeper.changed:pulse()
  end
end

---@param appointment tributary.Appointment
local function warn_if_late(appointment)
  local keeper, lateness = appointment.keeper, now() - appointment.due
  if rules.is_too_late(appointment.holder.plan, lateness) and now() >= keeper.quiet_until then
    keeper.quiet_until = now() + SECONDS_BETWEEN_WARNINGS
    keeper.logger:warn(
      ("leases are checked %.1f s late, and can be taken with changes unsaved: give `step` more time, or the leases a longer duration"):format(
        lateness
      )
    )
  end
end

---@param keeper tributary.Keeper
local function pump(keeper)
  local driver, heap, call = keeper.driver, keeper.heap, Call.begin({ timeout = SHIFT_SECONDS })
  if driver.pulse_at_exit then
    driver.pulse_at_exit(keeper.changed)
  end
  while (heap[1] or keeper.rounds > 0) and not call:is_cancelled() do
    keeper.is_exiting = driver.is_exiting and driver.is_exiting()
    local first = keeper.rounds < MOST_ROUNDS and heap[1] --[[@as tributary.Appointment]]
    if first and (first.due <= now() or keeper.is_exiting) then
      warn_if_late(first)
      heap:remove(first)
      first.due, keeper.rounds = math.huge, keeper.rounds + 1
      first.holder.leaving = first.holder.leaving or keeper.is_exiting and "released" or nil
      driver:detach(first.round, true)
    elseif driver.is_exiting and call:is_over() then
      return driver:detach(function()
        pump(keeper)
      end, true)
    else
      driver:wait(keeper.changed, first and first.due or math.huge, call)
    end
  end
  keeper.is_pumping = false
end

---Nothing attends a lease in a plain script.
---@param holder tributary.Holder
---@param driver tributary.Driver?
function Keepers:attend(holder, driver)
  if not driver or driver.blocks or driver.is_brief then
    return
  end
  for other, keeper in pairs(self.by_driver) do
    self.by_driver[other] = (keeper.is_pumping or other == driver) and keeper or nil
  end
  local keeper = self.by_driver[driver]
    or {
      driver = driver,
      logger = self.logger,
      heap = Timers.new(),
      changed = Event.new(),
      rounds = 0,
      quiet_until = 0,
    }
  self.by_driver[driver] = keeper
  holder.appointment = {
    holder = holder,
    keeper = keeper,
    due = rules.next_due(holder.plan, now(), false),
    round = function()
      round(holder.appointment)
    end,
  }
  keeper.heap:add(holder.appointment)
  keeper.changed:pulse()
  if not keeper.is_pumping then
    keeper.is_pumping = true
    driver:detach(function()
      pump(keeper)
    end, true)
  end
end

---@param holder tributary.Holder
---@param due number
function Keepers.hasten(holder, due)
  local appointment = holder.appointment
  if appointment and due < appointment.due then
    appointment.due = due
    if appointment.slot then
      appointment.keeper.heap:settle(appointment, appointment.slot)
      appointment.keeper.changed:pulse()
    end
  end
end

---@param holder tributary.Holder
function Keepers.dismiss(holder)
  local appointment = holder.appointment
  if appointment and appointment.slot then
    appointment.keeper.heap:remove(appointment)
    appointment.keeper.changed:pulse()
  end
end

return Keepers
