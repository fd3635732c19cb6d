-- The driver of a loop's tasks. Its work comes in small pieces, so that a step can stop on time.
local core = require("tributary.core")
local current = require("tributary.driver.current")
local Fiber = require("tributary.driver.fiber")
local Lanes = require("tributary.driver.lanes")
local StepBudget = require("tributary.driver.step_budget")
local tables = require("tributary.support.tables")
local Timers = require("tributary.driver.timers")

local now = core.now
local NO_LIMIT = math.huge
local DEFAULT_MAX_IN_FLIGHT = 64

-- Lua 5.4 nests about 100 coroutines, and then fails. A deeper fiber starts in the next piece.
local DEEPEST_START = 24

---A suspension of a fiber. It ends when it is due, or sooner if something wakes it, and then serves
---for the next.
---@class tributary.Wait: tributary.Waiter, tributary.Timed
---@field fiber tributary.Fiber
---@field lane tributary.Lane
---@field attempt tributary.core.Attempt|false|nil
---@field connection tributary.Connection|false|nil
---@field ticket integer|false|nil once its transfer has started
local Wait = {}
Wait.__index = Wait

---@class tributary.Scheduler: tributary.Driver
---@field multi tributary.core.Multi
---@field fibers table<tributary.Fiber, true>
---@field unfinished integer of those, the ones that are not in the background
---@field connections table<tributary.Connection, true> that it has used
---@field is_watched boolean? the program polls its descriptor
---@field timers tributary.Timers
---@field lanes tributary.Lanes
---@field spare tributary.Fiber[] for the background's next jobs
---@field private step_budget tributary.StepBudget
---@field protected reading table<integer, tributary.Waiter> by descriptor
---@field private waiters table<tributary.Bell, integer> how many fibers wait for each
---@field private polled_at number
---@field private stepping boolean?
local Scheduler = {}
Scheduler.__index = Scheduler

---@param max_in_flight integer?
---@return tributary.Scheduler
function Scheduler.new(max_in_flight)
  return setmetatable({
    multi = core.multi(),
    fibers = {},
    unfinished = 0,
    connections = setmetatable({}, { __mode = "k" }),
    lanes = Lanes.new(max_in_flight or DEFAULT_MAX_IN_FLIGHT),
    timers = Timers.new(),
    spare = {},
    step_budget = StepBudget.new({
      Scheduler.resume_fiber,
      Scheduler.serve_socket,
      Scheduler.start_transfer,
      Scheduler.fire_timer,
      Scheduler.resume_upkeep,
    }),
    reading = {},
    waiters = {},
    polled_at = 0,
  }, Scheduler)
end

---Tells a program that is polling the descriptor that its timeout is out of date.
function Scheduler:ring()
  if self.is_watched and not self.stepping then
    self.multi:ring()
  end
end

---A closed scheduler still takes a fiber, already cancelled.
---@param fn function
---@param background? boolean
---@return tributary.Fiber
function Scheduler:admit(fn, background)
  return self:enrol(Fiber.new(self, fn), background)
end

---@protected
---@param fiber tributary.Fiber
---@param background? boolean
---@return tributary.Fiber
function Scheduler:enrol(fiber, background)
  fiber.cancelled, fiber.background = self.closed or false, background
  self.fibers[fiber], self.unfinished = true, self.unfinished + (background and 0 or 1)
  return fiber
end

---@param fiber tributary.Fiber it may be a guest that was abandoned, and has run on
function Scheduler:forget(fiber)
  if self.fibers[fiber] then
    self.fibers[fiber], self.unfinished = nil, self.unfinished - (fiber.background and 0 or 1)
  end
end

---Runs a new fiber up to its first wait.
---@param fiber tributary.Fiber
---@param ... any
function Scheduler:start(fiber, ...)
  if current.depth < DEEPEST_START then
    fiber:resume(...)
  else
    fiber.arguments = tables.pack(...)
    self:park(fiber, 0):wake()
  end
end

function Scheduler:detach(fn, background, is_urgent)
  if background then
    local fiber = self:enrol(table.remove(self.spare) or Fiber.new_spare(self), true)
    fiber.job, fiber.is_urgent = fn, is_urgent
    self.lanes:of(fiber).ready:push(fiber)
    self:ring()
  else
    self:start(self:admit(fn))
  end
end

function Scheduler:schedule(timer, due)
  self.lanes:reserve_for_upkeep()
  self.timers:set(timer, not self.closed and due or nil)
  self:ring()
end

function Scheduler:spawn(fn)
  local parent = current.fiber --[[@as tributary.Fiber]]
  local child = self:admit(fn, parent.background)
  parent.children, child.is_urgent = parent.children or {}, parent.is_urgent
  parent.children[#parent.children + 1], child.cancelled =
    child, child.cancelled or parent.cancelled
  self:start(child)
  return child
end

---Makes `fiber` wait until `due`.
---@param fiber tributary.Fiber
---@param due number
---@param call tributary.Call?
---@return tributary.Wait
function Scheduler:park(fiber, due, call)
  local wait = fiber.last_wait or setmetatable({ fiber = fiber, due = due, slot = 0 }, Wait)
  wait.due, fiber.wait, fiber.last_wait = due, wait, wait
  wait.lane = self.lanes:of(fiber, call)
  self.timers:add(wait)
  self:ring()
  return wait
end

function Wait:wake()
  if self.slot then
    local scheduler = self.fiber.scheduler
    scheduler.timers:remove(self)
    self.lane.ready:push(self.fiber)
    scheduler:ring()
  end
end

---@param wait tributary.Wait
---@param event tributary.Event?
---@param cancel tributary.Cancellation?
local function suspend(wait, event, cancel)
  if event then
    event:add(wait)
  end
  if cancel then
    cancel:_add(wait)
  end
  wait.fiber:suspend()
  if event then
    event:remove(wait)
  end
  if cancel then
    cancel:_remove(wait)
  end
end

function Scheduler:wait(event, due, call)
  suspend(self:park(current.fiber, due, call), event, call.cancel)
end

function Scheduler:wait_readable(descriptors, call)
  local wait = self:park(current.fiber, call.deadline, call)
  for _, descriptor in ipairs(descriptors) do
    self.reading[descriptor] = wait
    self.multi:watch(descriptor, true)
  end
  suspend(wait, nil, call.cancel)
  for _, descriptor in ipairs(descriptors) do
    self.reading[descriptor] = nil
    self.multi:watch(descriptor, false)
  end
end

---A descriptor that many wait for. When it is readable, `wake` sets the events of those concerned.
---@class tributary.Bell: tributary.Waiter
---@field descriptor integer

---Waits until `bell` sets `event`, or the call is over.
---@param bell tributary.Bell
---@param event tributary.Event
---@param call tributary.Call
function Scheduler:wait_for_bell(bell, event, call)
  local waiters, descriptor = self.waiters, bell.descriptor
  if not waiters[bell] then
    self.reading[descriptor] = bell
    self.multi:watch(descriptor, true)
  end
  waiters[bell] = (waiters[bell] or 0) + 1
  self:wait(event, call.deadline, call)
  self:leave_bell(bell)
end

---@protected
---@param bell tributary.Bell
function Scheduler:leave_bell(bell)
  local waiters, descriptor = self.waiters, bell.descriptor
  waiters[bell] = waiters[bell] - 1
  if waiters[bell] == 0 then
    waiters[bell], self.reading[descriptor] = nil, nil
    self.multi:watch(descriptor, false)
  end
end

---@param children tributary.Fiber[]
function Scheduler:join(children)
  local parent = current.fiber --[[@as tributary.Fiber]]
  for _, child in ipairs(children) do
    while not child.outcome do
      suspend(self:park(parent, NO_LIMIT), child:end_event())
    end
  end
  parent.children = tables.without(parent.children or {}, children)
end

function Scheduler:send(attempt, connection, call)
  local fiber = current.fiber --[[@as tributary.Fiber]]
  if not self.connections[connection] then
    self.connections[connection] = true
    if connection.uses_tls then
      connection.native:load_trust() -- here, it is part of `spawn` and not of a step
    end
  end
  local wait = self:park(fiber, call.deadline, call)
  wait.attempt, wait.connection = attempt, connection
  wait.lane = call.is_hedge and self.lanes.hedges or wait.lane
  wait.lane.unsent:push(wait)
  suspend(wait, nil, call.cancel)
  return self:end_send(wait)
end

---@protected
---@param wait tributary.Wait
---@return boolean stayed_in_queue
function Scheduler:end_send(wait)
  local ticket = wait.ticket
  if ticket then
    self.lanes:free_slot(wait)
    wait.attempt, wait.connection, wait.ticket = false, false, false
  else
    wait.fiber.last_wait = nil -- that one may still be in the queue
  end
  return not ticket
end

---@private
function Scheduler:wake_finished()
  for ticket in self.multi.next_finished, self.multi do
    self.lanes:note_answer(ticket):wake()
  end
end

---@param queue tributary.Queue
local function resume_next(queue)
  local fiber = queue:pop()
  if fiber then
    fiber:resume()
  end
  return fiber
end

-- The kinds of piece, for the step's budget.

---@private
function Scheduler:resume_fiber()
  return resume_next(self.lanes.calls.ready)
end

---A kind of its own, so that neither lane waits behind the other.
---@private
function Scheduler:resume_upkeep()
  return resume_next(self.lanes.urgent.ready) or resume_next(self.lanes.upkeep.ready)
end

---@private
function Scheduler:serve_socket()
  local served = self.multi:work()
  if self.reading[served] then
    self.reading[served]:wake()
  end
  if served then
    self:wake_finished()
  end
  return served
end

---@private
function Scheduler:start_transfer()
  local wait = self.lanes:take_unsent()
  if wait and wait.slot then
    local ticket = self.lanes:take_slot(wait)
    if not self.multi:start(wait.attempt, wait.connection.native, ticket) then
      wait:wake()
    end
    self:wake_finished()
  end
  return wait
end

---Only what was due at the poll, so that a task which keeps sleeping cannot hold the step.
---@private
function Scheduler:fire_timer()
  local timed = self.timers[1] --[[@as tributary.Wait|tributary.Timer]]
  local is_due = timed and timed.due <= self.polled_at
  if is_due and timed.run then
    self.timers:remove(timed)
    self:detach(timed.run, true, timed.is_urgent)
  elseif is_due then
    timed:wake()
  end
  return is_due
end

---When there will be work, apart from what the sockets bring.
---@return number
function Scheduler:due()
  if self.lanes:has_work() then
    return 0
  end
  return self.timers[1] and self.timers[1].due or NO_LIMIT
end

---Waits up to `timeout` for work, and then does what fits in `budget`.
---@param timeout number
---@param budget number
function Scheduler:step(timeout, budget)
  local started = now()
  timeout = math.min(timeout, self:due() - started)
  self.multi:poll(timeout)
  self.polled_at, self.stepping = now(), true
  if budget == NO_LIMIT then
    self.step_budget:exhaust(self)
  else
    self.step_budget:spend(self, timeout > 0 and self.polled_at or started, budget)
  end
  self.stepping = false
end

---Runs `fn` as a fiber, and steps until no other is left either. For a script that needs a loop
---for one call, and in which nothing can run in the background afterwards.
---@param fn function it raises nothing
function Scheduler:run(fn)
  self.is_brief = true
  self:detach(fn)
  while self.unfinished > 0 do
    self:step(NO_LIMIT, NO_LIMIT)
  end
end

---Gives up on the fibers that are left.
function Scheduler:abandon()
  for fiber in pairs(self.fibers) do
    self:forget(fiber)
  end
  while self.timers[1] do
    self.timers:remove(self.timers[1])
  end
  self.lanes = Lanes.new(1)
end

---Closes its sockets, and the idle ones of the connections that it has used.
function Scheduler:disconnect()
  self.multi:close()
  for connection in pairs(self.connections) do
    connection:close()
  end
end

return Scheduler
