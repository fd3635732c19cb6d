-- Runs tasks side by side without blocking, a step at a time.
local Adapted = require("tributary.driver.adapted")
local check = require("tributary.support.check")
local core = require("tributary.core")
local current = require("tributary.driver.current")
local failures = require("tributary.support.failure")
local logger = require("tributary.support.logger")
local Scheduler = require("tributary.driver.scheduler")
local tasks = require("tributary.driver.task")

---@class tributary.Loop
---@field _scheduler tributary.Scheduler
---@field _logger tributary.Logger
---@field _uncollected table<tributary.Uncollected, true>
local Loop = { __name = "tributary.loop" }
Loop.__index = Loop

local CLOSING_STEPS = 200
local STEP_OPTIONS = { budget = "seconds" }

---Runs `fn(...)` at once, up to its first I/O. Inside an attached scheduler, that one starts it.
---@param fn function
---@param ... any
---@return tributary.Task
function Loop:spawn(fn, ...)
  check.argument(fn, "function", "fn")
  if self._scheduler.closed then
    failures.raise("invalid_operation", "the loop is closed")
  end
  Adapted.adopt(self._scheduler)
  return tasks.start(self, fn, ...)
end

---@param timeout? number the longest wait for something to do; the default is 0
---@param options? { budget?: number } no further work starts after `budget` seconds
---@return integer unfinished how many tasks have not ended
function Loop:step(timeout, options)
  check.optional(timeout, "seconds", "timeout")
  local scheduler, budget = self._scheduler, check.options(options, STEP_OPTIONS).budget
  if current.fiber and not current.fiber.is_caller then
    failures.raise("invalid_operation", "a loop cannot be driven from inside a task")
  end
  Adapted.adopt(scheduler)
  if timeout ~= math.huge or next(scheduler.fibers) or scheduler.timers[1] then
    scheduler:step(timeout or 0, budget or math.huge)
  end
  return scheduler.unfinished
end

---Steps until every task has ended. After a failure the tasks are still there.
---@param options? { timeout?: number, cancel?: tributary.Cancellation } by default it has no limit
---@return true? ended, string? message, tributary.Failure? failure
function Loop:run(options)
  options = check.options(options, { timeout = "seconds", cancel = "tributary.cancellation" })
  local deadline, cancel = core.now() + (options.timeout or math.huge), options.cancel or {}
  while
    self._scheduler.unfinished > 0
    and self:step(cancel.cancelled and 0 or math.max(deadline - core.now(), 0)) > 0
  do
    if cancel.cancelled then
      return failures.pass(failures.cancelled())
    elseif core.now() >= deadline then
      return failures.fail(
        "timeout",
        ("%d of the loop's tasks have not ended"):format(self._scheduler.unfinished)
      )
    end
  end
  return true
end

---A descriptor that is readable whenever `step` has sockets to serve, or `timeout` has changed.
---@return integer
function Loop:pollfd()
  self._scheduler.is_watched = true
  return self._scheduler.multi:descriptor()
    or failures.raise("invalid_operation", "this system gave no epoll descriptor") --[[@as integer]]
end

---@return "r"
function Loop.events()
  return "r"
end

---The seconds until `step` is due even if the descriptor stays quiet.
---@return number?
function Loop:timeout()
  local due = math.min(self._scheduler:due(), self._scheduler.multi:due())
  return due < math.huge and math.max(due - core.now(), 0) or nil
end

---Cancels the tasks, lets them see that, and closes the connections. It logs uncollected errors,
---and tasks that would not end.
function Loop:close()
  local scheduler = self._scheduler
  scheduler.closed = true
  for fiber in pairs(scheduler.fibers) do
    fiber:cancel()
  end
  for _ = 1, CLOSING_STEPS do
    self:step()
    if not next(scheduler.fibers) then
      break
    end
  end
  scheduler:disconnect()
  for fiber in pairs(scheduler.fibers) do
    self._logger:error(fiber:traceback("a task had not ended when its loop was closed"))
  end
  scheduler:abandon()
  for uncollected in pairs(self._uncollected) do
    tasks.log_uncollected(uncollected)
  end
end

Loop.__close = Loop.close

---@param options? { max_in_flight?: integer, logger?: tributary.Logger }
---@return tributary.Loop
return function(options)
  options = check.options(options, { max_in_flight = "positive", logger = "table" })
  return setmetatable({
    _scheduler = Scheduler.new(options.max_in_flight),
    _logger = logger.shield(options.logger or logger.default),
    _uncollected = setmetatable({}, { __mode = "k" }),
  }, Loop)
end
