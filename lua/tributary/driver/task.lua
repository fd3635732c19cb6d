-- A fiber as users see it.
local Adapted = require("tributary.driver.adapted")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local current = require("tributary.driver.current")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---An error that `result` has not raised yet.
---@class tributary.Uncollected
---@field logger tributary.Logger
---@field text string?
---@field finalizer userdata?

---@class tributary.Task
---@field package _loop tributary.Loop
---@field package _fiber tributary.Fiber
---@field package _callbacks function[]?
---@field package _uncollected tributary.Uncollected?
local Task = { __name = "tributary.task" }
Task.__index = Task

local tasks = {}

---@param uncollected tributary.Uncollected
function tasks.log_uncollected(uncollected)
  local text = uncollected.text
  uncollected.text = nil
  if text then
    uncollected.logger:error("a task failed, and its result was never asked for: " .. text)
  end
end

---Logs the error when its task is collected. LuaJIT finalizes only userdata.
---@param uncollected tributary.Uncollected
---@return tributary.Uncollected
local function log_when_dropped(uncollected)
  local newproxy = rawget(_G, "newproxy")
  if not newproxy then
    return setmetatable(uncollected, { __gc = tasks.log_uncollected })
  end
  uncollected.finalizer = newproxy(true)
  getmetatable(uncollected.finalizer).__gc = function()
    tasks.log_uncollected(uncollected)
  end
  return uncollected
end

---@param task tributary.Task
local function finish(task)
  local fiber, loop = task._fiber, task._loop
  if not fiber.outcome[1] then
    task._uncollected = log_when_dropped({
      logger = loop._logger,
      text = fiber:traceback(tostring(fiber.outcome[2])),
    })
    loop._uncollected[task._uncollected] = true
    local close = rawget(coroutine, "close") -- runs Lua 5.4's pending to-be-closed variables
    if close and fiber.thread then
      close(fiber.thread)
    end
  end
  for _, callback in ipairs(task._callbacks or {}) do
    task:on_done(callback)
  end
  task._callbacks = nil
end

---@param loop tributary.Loop
---@param fn function
---@param ... any
---@return tributary.Task
function tasks.start(loop, fn, ...)
  local fiber = loop._scheduler:admit(fn)
  local task = setmetatable({ _loop = loop, _fiber = fiber }, Task)
  function fiber.on_end()
    finish(task)
  end
  loop._scheduler:start(fiber, ...)
  return task
end

---@return boolean
function Task:done()
  return self._fiber.outcome ~= nil
end

---Calls `callback(task)` once the task has ended. It runs as a task too, so it may do I/O; an error
---in it is logged.
---@param callback fun(task: tributary.Task)
---@return tributary.Task
function Task:on_done(callback)
  check.argument(callback, "function", "callback")
  if not self:done() then
    self._callbacks = self._callbacks or {}
    table.insert(self._callbacks, callback)
    return self
  end
  self._loop._scheduler:detach(function()
    local returned, problem = pcall(callback, self)
    if not returned then
      self._loop._logger:error("an on_done callback failed: " .. tostring(problem))
    end
  end)
  return self
end

---The call that the task is in, and every later one, returns `cancelled`. The task itself runs on.
function Task:cancel()
  self._fiber:cancel()
end

---All that the function returned; or its error, raised again.
---@return any ...
function Task:result()
  local outcome = self._fiber.outcome
    or failures.raise("invalid_operation", "the task has not ended: use wait, done or on_done")
  ---@cast outcome table
  if not outcome[1] then
    self._uncollected.text = nil
    error(outcome[2], 0)
  end
  return tables.unpack(outcome, 2, outcome.n)
end

local WAIT_OPTIONS = { timeout = "seconds", cancel = "tributary.cancellation" }

---Waits, and is then as `result`. In a plain script it steps the loop meanwhile. A timeout or a
---cancel ends only the waiting.
---@param options? { timeout?: number, cancel?: tributary.Cancellation } by default it has no limit
---@return any ...
function Task:wait(options)
  local call, fiber = Call.begin(options, WAIT_OPTIONS, math.huge), self._fiber
  if fiber == current.fiber then
    failures.raise("invalid_operation", "a task cannot wait for itself")
  end
  Adapted.adopt(fiber.scheduler)
  while not fiber.outcome do
    if call:is_over() then
      return failures.pass(call:ending("while it waited for a task"))
    elseif call:driver().blocks then
      self._loop:step(call:remaining())
    else
      call:driver():wait(fiber:end_event(), call.deadline, call)
    end
  end
  return self:result()
end

return tasks
