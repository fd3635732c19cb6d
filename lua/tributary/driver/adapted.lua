-- Runs the loop's scheduler inside another one, such as cqueues or Skynet. Each fiber is then a guest
-- (guest.lua): a coroutine of that scheduler. One more coroutine, the stepper, steps the loop while
-- anything waits.
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local current = require("tributary.driver.current")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local Guest = require("tributary.driver.guest")
local Scheduler = require("tributary.driver.scheduler")
local tables = require("tributary.support.tables")
local unless_killed = require("tributary.driver.unless_killed")

local now = core.now

---@class tributary.AdaptedScheduler: tributary.Scheduler
---@field adapter tributary.Adapter
---@field unstarted tributary.Queue? of guests, with their functions and arguments
---@field private unyielding tributary.Guest
---@field private stepper "none"|"awake"|"asleep"
---@field private sleep fun(seconds: number, descriptor: integer?)
---@field private wake fun()
---@field private task_ended tributary.Event
---@field private must_disconnect boolean?
local Adapted = setmetatable({}, Scheduler)
Adapted.__index = Adapted

-- How often sockets are looked at where the adapter cannot wait for them.
local TICK = 0.01
-- Skynet keeps a sleep's timer even after a wake, so long sleeps would pile up.
local LONGEST_SLEEP = 1
-- `Loop:run` looks at its cancel token between steps.
local LONGEST_STEP = 0.1

---For each adapter, the scheduler of the calls that are in no task.
---@type tributary.AdaptedScheduler[]
local attached = {}

---@return tributary.Guest? guest nil outside every attached scheduler
local function find_guest()
  local thread = coroutine.running()
  if Guest.of[thread] then
    return Guest.of[thread]
  end
  for _, scheduler in ipairs(attached) do
    local guest = scheduler:guest_for(thread)
    if guest then
      return guest
    end
  end
end

---@package
---@param thread thread the running one
---@return tributary.Guest?
function Adapted:guest_for(thread)
  local is_inside, is_own = self.adapter.running()
  if is_inside and is_own then
    Guest.of[thread] = Guest.new(self)
    return Guest.of[thread]
  end
  return is_inside and self.unyielding or nil
end

---@param scheduler tributary.Scheduler
---@param adapter tributary.Adapter
---@return tributary.AdaptedScheduler
local function adapt(scheduler, adapter)
  local self = setmetatable(scheduler, Adapted) --[[@as tributary.AdaptedScheduler]]
  self:begin(adapter)
  return self
end

---@package
---@param adapter tributary.Adapter
function Adapted:begin(adapter)
  self.adapter, self.stepper, self.task_ended = adapter, "none", Event.new()
  self.sleep, self.wake = adapter.waiter()
  self.unyielding = Guest.new_unyielding(self)
  self:ring()
end

---@param adapter tributary.Adapter
---@param max_in_flight integer?
function Adapted.attach(adapter, max_in_flight)
  attached[#attached + 1] = adapt(Scheduler.new(max_in_flight), adapter)
  current.look_up_fibers_with(find_guest)
end

---A loop that is used inside an attached scheduler belongs to it from then on.
---@param scheduler tributary.Scheduler
function Adapted.adopt(scheduler)
  local guest = attached[1] and getmetatable(scheduler) == Scheduler and find_guest()
  if guest then
    adapt(scheduler, guest.scheduler.adapter)
  end
end

function Adapted:admit(fn, background)
  return self:enrol(Guest.new(self, fn), background)
end

function Adapted:detach(fn, background, is_urgent)
  local guest = self:admit(fn, background)
  guest.is_urgent = is_urgent
  guest:resume()
end

function Adapted:start(fiber, ...) -- luacheck: no self
  fiber:resume(...)
end

function Adapted:forget(fiber)
  Scheduler.forget(self, fiber)
  self.task_ended:pulse()
end

-- The other scheduler can kill a guest while it waits. The next four methods then release its timer,
-- descriptor, request slot or lock.

function Adapted:wait(event, due, call)
  local guest = current.fiber --[[@as tributary.Guest]]
  unless_killed(function()
    guest:drop_wait()
    if event and event.on_abandoned then
      event.on_abandoned()
    end
  end, Scheduler.wait, self, event, due, call)
end

function Adapted:wait_for_bell(bell, event, call)
  unless_killed(function()
    self:leave_bell(bell)
  end, Scheduler.wait_for_bell, self, bell, event, call)
end

function Adapted:send(attempt, connection, call)
  local guest = current.fiber --[[@as tributary.Guest]]
  return unless_killed(function()
    attempt:finish_sending()
    self:end_send(guest.last_wait)
    guest:drop_wait()
  end, Scheduler.send, self, attempt, connection, call)
end

function Adapted:guard(fn, terms) -- luacheck: no self
  return tables.finally(
    terms.clean_up,
    pcall(unless_killed, function()
      terms.clean_up()
      if terms.on_killed then
        terms.on_killed()
      end
    end, fn)
  )
end

---@private
---@return boolean
function Adapted:is_needed()
  return self.timers[1] ~= nil or self.lanes:has_work()
end

function Adapted:ring()
  if self.stepper == "asleep" then
    self.stepper = "awake"
    self.wake()
  elseif self.stepper == "none" and self:is_needed() then
    self.stepper = "awake"
    self.adapter.spawn(function()
      self:keep_stepping()
    end)
  end
end

---@private
function Adapted:sleep_until_due()
  local seconds = math.min(Scheduler.due(self), self.multi:due()) - now()
  if seconds > 0 then
    local has_sockets = next(self.lanes.flying) or next(self.reading)
    local descriptor = has_sockets and self.adapter.watches and self.multi:descriptor() or nil
    self.stepper = "asleep"
    self.sleep(
      math.min(seconds, has_sockets and not descriptor and TICK or LONGEST_SLEEP),
      descriptor
    )
    self.stepper = "awake"
  end
end

---@package
function Adapted:keep_stepping()
  while self:is_needed() do
    self:sleep_until_due()
    Scheduler.step(self, 0, math.huge)
    self.sleep(0) -- nothing cuts this short, so busy guests cannot starve the scheduler's own work
  end
  self.stepper = "none"
  if self.must_disconnect then
    Scheduler.disconnect(self)
  end
end

---The other scheduler may be watching the descriptor, which must stay open until it has stopped.
function Adapted:disconnect()
  self.must_disconnect = true
  if self.stepper == "none" then
    Scheduler.disconnect(self)
  end
  self:ring()
end

---For `loop:timeout`. An adapted loop never signals its descriptor, so a program that still polls it must
---wake at every tick.
function Adapted:due()
  return next(self.fibers) and now() + TICK or math.huge
end

---The stepper does the work, so `loop:step` only yields until a task ends.
---@param timeout number
function Adapted:step(timeout)
  local call = Call.begin()
  local driver = call:find_driver()
  if driver and not driver.blocks then
    driver:wait(self.task_ended, now() + math.min(timeout, LONGEST_STEP), call)
  elseif timeout > 0 then
    failures.raise(
      "invalid_operation",
      "this loop's tasks run in another scheduler, so only a coroutine of that one can wait for them"
    )
  end
end

return Adapted
