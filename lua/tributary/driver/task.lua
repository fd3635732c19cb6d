-- A function that runs on a loop, in a coroutine of its own.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---An error that `result` has not raised yet.
---@class tributary.Uncollected
---@field logger tributary.Logger
---@field text string?
---@field finalizer userdata?

---@class tributary.Task
---@field running tributary.Task the one whose code is running now; nil outside tasks
---@field loop tributary.Loop
---@field driver tributary.Scheduler
---@field thread thread
---@field cancelled boolean
---@field wait tributary.Wait?
---@field private outcome table? what coroutine.resume returned last
---@field private callbacks function[]?
---@field private uncollected tributary.Uncollected?
local Task = { __name = "tributary.task" }
Task.__index = Task

---@param uncollected tributary.Uncollected
function Task.log_uncollected(uncollected)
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
    return setmetatable(uncollected, { __gc = Task.log_uncollected })
  end
  uncollected.finalizer = newproxy(true)
  getmetatable(uncollected.finalizer).__gc = function()
    Task.log_uncollected(uncollected)
  end
  return uncollected
end

---@param loop tributary.Loop
---@param fn function
---@return tributary.Task
function Task.new(loop, fn)
  return setmetatable(
    { loop = loop, driver = loop.scheduler, thread = coroutine.create(fn), cancelled = false },
    Task
  )
end

---@private
---@param outcome table
function Task:finish(outcome)
  local loop = self.loop
  self.outcome = outcome
  loop.tasks[self], loop.unfinished = nil, loop.unfinished - 1
  if not outcome[1] then
    self.uncollected = log_when_dropped({
      logger = loop.logger,
      text = debug.traceback(self.thread, tostring(outcome[2])),
    })
    loop.uncollected[self.uncollected] = true
    local close = rawget(coroutine, "close") -- runs Lua 5.4's pending to-be-closed variables
    if close then
      close(self.thread)
    end
  end
  for _, callback in ipairs(self.callbacks or {}) do
    self:on_done(callback)
  end
  self.callbacks = nil
end

---@private
function Task:settle(outer, resumed, ...)
  Task.running = outer
  if coroutine.status(self.thread) == "dead" then
    self:finish(tables.pack(resumed, ...))
  elseif not self.wait then
    self.driver:park(self, core.now()) -- a plain yield: it goes on in the next step
  end
end

---@param ... any the function's arguments, the first time
function Task:resume(...)
  local outer = Task.running
  Task.running, self.wait = self, nil
  self:settle(outer, coroutine.resume(self.thread, ...))
end

---@return boolean
function Task:done()
  return self.outcome ~= nil
end

---Calls `callback(task)` once the task has ended. It runs as a task too, so it may do I/O; an error
---in it is logged.
---@param callback fun(task: tributary.Task)
---@return tributary.Task
function Task:on_done(callback)
  check.argument(callback, "function", "callback")
  if not self.outcome then
    self.callbacks = self.callbacks or {}
    table.insert(self.callbacks, callback)
    return self
  end
  self.loop:launch(function()
    local returned, problem = pcall(callback, self)
    if not returned then
      self.loop.logger:error("an on_done callback failed: " .. tostring(problem))
    end
  end)
  return self
end

---The call that the task is in, and every later one, returns `cancelled`. The task itself runs on.
function Task:cancel()
  self.cancelled = true
  if self.wait then
    self.driver:wake(self.wait)
  end
end

---All that the function returned; or its error, raised again.
---@return any ...
function Task:result()
  local outcome = self.outcome
    or failures.raise("invalid_operation", "the task has not ended: ask done(), or use on_done")
  ---@cast outcome table
  if not outcome[1] then
    self.uncollected.text = nil
    error(outcome[2], 0)
  end
  return tables.unpack(outcome, 2, outcome.n)
end

return Task
