-- Runs tasks side by side without blocking, a step at a time.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local logger = require("tributary.support.logger")
local Scheduler = require("tributary.driver.scheduler")
local Task = require("tributary.driver.task")

---@class tributary.Loop
---@field scheduler tributary.Scheduler
---@field logger tributary.Logger
---@field tasks table<tributary.Task, true>
---@field unfinished integer
---@field uncollected table<tributary.Uncollected, true>
---@field private closed boolean
local Loop = { __name = "tributary.loop" }
Loop.__index = Loop

local DEFAULT_MAX_IN_FLIGHT = 64
local CANCEL_POLL_SECONDS = 0.05
local CLOSING_STEPS = 1000
local STEP_OPTIONS = { budget = "seconds" }

---@param options? { max_in_flight?: integer, logger?: tributary.Logger }
---@return tributary.Loop
function Loop.new(options)
  options = check.options(options, { max_in_flight = "positive", logger = "table" })
  return setmetatable({
    scheduler = Scheduler.new(options.max_in_flight or DEFAULT_MAX_IN_FLIGHT),
    logger = options.logger or logger.default,
    tasks = {},
    unfinished = 0,
    uncollected = setmetatable({}, { __mode = "k" }),
    closed = false,
  }, Loop)
end

---Like spawn, but a closed loop still takes the task, already cancelled.
---@param fn function
---@param ... any
---@return tributary.Task
function Loop:launch(fn, ...)
  local task = Task.new(self, fn)
  task.cancelled = self.closed
  self.tasks[task], self.unfinished = true, self.unfinished + 1
  task:resume(...)
  return task
end

---Runs `fn(...)` at once, up to its first I/O.
---@param fn function
---@param ... any
---@return tributary.Task
function Loop:spawn(fn, ...)
  check.argument(fn, "function", "fn")
  if self.closed then
    failures.raise("invalid_operation", "the loop is closed")
  end
  return self:launch(fn, ...)
end

---@param timeout? number the longest wait for something to do; the default is 0
---@param options? { budget?: number } no further work starts after `budget` seconds
---@return integer unfinished how many tasks have not ended
function Loop:step(timeout, options)
  check.optional(timeout, "seconds", "timeout")
  local budget = check.options(options, STEP_OPTIONS).budget
  if Task.running then
    failures.raise("invalid_operation", "a loop cannot be driven from inside a task")
  end
  if self.unfinished > 0 or timeout ~= math.huge then
    self.scheduler:step(timeout or 0, budget or math.huge)
  end
  return self.unfinished
end

---Steps until every task has ended. After a failure the tasks are still there.
---@param options? { timeout?: number, cancel?: tributary.Cancellation } by default it has no limit
---@return true? ended, string? message, tributary.Failure? failure
function Loop:run(options)
  options = check.options(options, { timeout = "seconds", cancel = "tributary.cancellation" })
  local deadline = core.now() + (options.timeout or math.huge)
  local longest_wait = options.cancel and CANCEL_POLL_SECONDS or math.huge
  while
    self.unfinished > 0
    and self:step(math.max(math.min(deadline - core.now(), longest_wait), 0)) > 0
  do
    if options.cancel and options.cancel.cancelled then
      return failures.cancelled()
    elseif core.now() >= deadline then
      return failures.new(
        "timeout",
        ("%d of the loop's tasks have not ended"):format(self.unfinished)
      )
    end
  end
  return true
end

---Cancels the tasks, lets them see that, closes the connections and logs uncollected errors.
function Loop:close()
  self.closed = true
  for task in pairs(self.tasks) do
    task:cancel()
  end
  for _ = 1, CLOSING_STEPS do
    if self:step() == 0 then
      break
    end
  end
  self.scheduler.multi:close()
  for uncollected in pairs(self.uncollected) do
    Task.log_uncollected(uncollected)
  end
end

Loop.__close = Loop.close

return Loop
