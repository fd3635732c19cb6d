-- The driver of a loop's tasks. Its work comes in small pieces, so that a step can stop on time.
local core = require("tributary.core")
local Queue = require("tributary.support.queue")
local Task = require("tributary.driver.task")
local Timers = require("tributary.driver.timers")

local now = core.now

local NO_LIMIT = math.huge

---One suspension of a task. It ends when it is due, or sooner if something wakes it.
---@class tributary.Wait
---@field scheduler tributary.Scheduler
---@field task tributary.Task
---@field due number
---@field slot integer? its place among the timers, until it is woken
---@field exchange tributary.core.Exchange?
---@field link tributary.Link?
---@field ticket integer? once its transfer has started

---@class tributary.Scheduler: tributary.Driver
---@field multi tributary.core.Multi
---@field private free_slots integer
---@field private timers tributary.Timers
---@field private ready tributary.Queue of tasks
---@field private unsent tributary.Queue of waits
---@field private flying table<integer, tributary.Wait>
---@field private last_ticket integer
---@field private turn integer
---@field private polled_at number
local Scheduler = {}
Scheduler.__index = Scheduler

---@param max_in_flight integer
---@return tributary.Scheduler
function Scheduler.new(max_in_flight)
  return setmetatable({
    multi = core.multi(max_in_flight),
    free_slots = max_in_flight,
    timers = Timers.new(),
    ready = Queue.new(),
    unsent = Queue.new(),
    flying = {},
    last_ticket = 0,
    turn = 0,
    polled_at = 0,
  }, Scheduler)
end

---Makes `task` wait until `due`.
---@param task tributary.Task
---@param due number
---@param exchange? tributary.core.Exchange
---@param link? tributary.Link
---@return tributary.Wait
function Scheduler:park(task, due, exchange, link)
  local wait =
    { scheduler = self, task = task, due = due, slot = 0, exchange = exchange, link = link }
  self.timers:add(wait)
  task.wait = wait
  return wait
end

---@param wait tributary.Wait
function Scheduler:wake(wait)
  if wait.slot then
    self.timers:remove(wait)
    self.ready:push(wait.task)
  end
end

---@param wait tributary.Wait
---@param cancel tributary.Cancellation?
local function suspend(wait, cancel)
  if cancel then
    cancel.waits[wait] = true
  end
  coroutine.yield()
  if cancel then
    cancel.waits[wait] = nil
  end
end

function Scheduler:sleep(seconds, call)
  suspend(self:park(Task.running, now() + seconds), call.cancel)
end

function Scheduler:send(exchange, link, call)
  local wait = self:park(Task.running, call.deadline, exchange, link)
  self.unsent:push(wait)
  suspend(wait, call.cancel)
  if wait.ticket then
    self.flying[wait.ticket] = nil
    self.free_slots = self.free_slots + 1
  end
  if now() >= call.deadline then
    exchange:interrupt(
      "timeout",
      wait.ticket and "the call ran out of time" or "the call ran out of time in the loop's queue"
    )
  end
end

---@private
function Scheduler:wake_finished()
  for ticket in self.multi.next_finished, self.multi do
    self:wake(self.flying[ticket])
  end
end

-- The four kinds of piece. Each does one, and says whether there was one to do.

---@private
function Scheduler:resume_task()
  local task = self.ready:pop()
  if task then
    task:resume()
  end
  return task ~= nil
end

---@private
function Scheduler:serve_socket()
  local served = self.multi:work()
  if served then
    self:wake_finished()
  end
  return served
end

---@private
function Scheduler:start_transfer()
  local wait = self.free_slots > 0 and self.unsent:pop()
  if wait and wait.slot then
    local ticket = self.last_ticket + 1
    self.last_ticket, self.free_slots = ticket, self.free_slots - 1
    self.flying[ticket], wait.ticket = wait, ticket
    if not self.multi:start(wait.exchange, wait.link.curl, ticket) then
      self:wake(wait)
    end
    self:wake_finished()
  end
  return wait
end

---Only what was due at the poll, so that a task which keeps sleeping cannot hold the step.
---@private
function Scheduler:fire_timer()
  local wait = self.timers[1]
  local is_due = wait and wait.due <= self.polled_at
  if is_due then
    self:wake(wait)
  end
  return is_due
end

---@diagnostic disable-next-line: invisible
local PIECES =
  { Scheduler.resume_task, Scheduler.serve_socket, Scheduler.start_transfer, Scheduler.fire_timer }

---Waits up to `timeout` for work, then takes the kinds in turn until `budget` is spent. The turn
---carries over, so that no kind starves under a small budget.
---@param timeout number
---@param budget number
function Scheduler:step(timeout, budget)
  local started = now()
  if not self.ready:is_empty() or (self.free_slots > 0 and not self.unsent:is_empty()) then
    timeout = 0
  elseif self.timers[1] then
    timeout = math.min(timeout, self.timers[1].due - started)
  end
  self.multi:poll(timeout)
  self.polled_at = now()

  local stop_at, idle_turns = (timeout > 0 and self.polled_at or started) + budget, 0
  while idle_turns < #PIECES do
    self.turn = self.turn % #PIECES + 1
    idle_turns = PIECES[self.turn](self) and 0 or idle_turns + 1
    if idle_turns == 0 and budget < NO_LIMIT and now() >= stop_at then
      return
    end
  end
end

return Scheduler
