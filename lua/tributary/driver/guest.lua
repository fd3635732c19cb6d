-- A fiber that runs in a coroutine of another scheduler, so its function may wait for that scheduler
-- as well as for the loop. The loop never resumes that coroutine: it asks the adapter to wake it.
local core = require("tributary.core")
local Fiber = require("tributary.driver.fiber")
local Queue = require("tributary.support.queue")
local tables = require("tributary.support.tables")
local unless_killed = require("tributary.driver.unless_killed")

---@class tributary.Guest: tributary.Fiber
---@field scheduler tributary.AdaptedScheduler
---@field private fn function? until it is started
---@field private is_unyielding boolean? it stands for coroutines that cannot yield to the scheduler
---@field private stack string? where its function raised
---@field private sleep fun()
---@field private wake fun()
local Guest = setmetatable({}, Fiber)
Guest.__index = Guest

---By coroutine. A guest does not refer to its coroutine, or LuaJIT would keep both for ever.
---@type table<thread, tributary.Guest>
Guest.of = setmetatable({}, { __mode = "k" })

---@param scheduler tributary.AdaptedScheduler
---@param fn function? nil for a coroutine that is running already
---@return tributary.Guest
function Guest.new(scheduler, fn)
  local sleep, wake = scheduler.adapter.waiter()
  local guest = { scheduler = scheduler, fn = fn, cancelled = false, sleep = sleep, wake = wake }
  guest.is_caller = not fn
  return setmetatable(guest, Guest)
end

---@param scheduler tributary.AdaptedScheduler
---@return tributary.Guest
function Guest.new_unyielding(scheduler)
  return setmetatable(
    { scheduler = scheduler, cancelled = false, is_caller = true, is_unyielding = true },
    Guest
  )
end

---@package
---@param fn function
---@param ... any
function Guest:run(fn, ...)
  local thread = coroutine.running()
  Guest.of[thread] = self
  local function note_stack(problem)
    self.stack = debug.traceback("", 2)
    return problem
  end
  local outcome = tables.pack(unless_killed(function()
    self:finish(tables.pack(false, "the task's coroutine was killed"))
  end, xpcall, fn, note_stack, ...))
  Guest.of[thread] = nil -- a scheduler may use the coroutine again
  self:finish(outcome)
end

---@param ... any the function's arguments, the first time
function Guest:resume(...)
  local scheduler = self.scheduler
  if not self.fn then
    self.wait = nil
    return self.wake()
  end
  -- Tasks start in the order of their spawns, whichever new coroutine the scheduler runs first.
  local unstarted = scheduler.unstarted or Queue.new()
  unstarted:push(tables.pack(self, self.fn, ...))
  scheduler.unstarted, self.fn = unstarted, nil
  scheduler.adapter.spawn(function()
    Guest.run(tables.spread(unstarted:pop()))
  end)
end

function Guest:suspend()
  while self.wait do
    self.sleep()
  end
  self.scheduler:ring() -- it is about to give back its slot
end

---Removes the timer of a guest whose coroutine was killed while it waited.
function Guest:drop_wait()
  if self.wait then
    self.wait:wake()
  end
  self.scheduler:ring()
end

---@return boolean
function Guest:can_yield()
  return not self.is_unyielding and core.is_yieldable()
end

---@param message string
---@return string
function Guest:traceback(message)
  return message .. (self.stack or "")
end

return Guest
