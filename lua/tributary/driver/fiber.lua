-- A function that runs on a loop, in a coroutine of its own. Users see one as a task.
local core = require("tributary.core")
local current = require("tributary.driver.current")
local Event = require("tributary.driver.event")
local tables = require("tributary.support.tables")
local yields = require("tributary.driver.yields")

---@class tributary.Fiber
---@field scheduler tributary.Scheduler
---@field thread thread? nil for a guest
---@field is_caller boolean? it is no task, but a coroutine of another scheduler that makes calls
---@field cancelled boolean
---@field background boolean? it runs in upkeep's lane, and nobody waits for it to end
---@field is_urgent boolean? and ahead of the others there
---@field wait tributary.Wait?
---@field last_wait tributary.Wait?
---@field arguments table? until it has started, if that was put off
---@field outcome table? what coroutine.resume returned last
---@field ended tributary.Event?
---@field job function? what a spare one is to run
---@field on_end function?
---@field children tributary.Fiber[]? those that are cancelled with it
---@field private refusals integer?
local Fiber = {}
Fiber.__index = Fiber

local REFUSALS_IN_A_ROW = 16
local MOST_SPARE = 128

---@param scheduler tributary.Scheduler
---@param fn function
---@return tributary.Fiber
function Fiber.new(scheduler, fn)
  return setmetatable(
    { scheduler = scheduler, thread = coroutine.create(fn), cancelled = false },
    Fiber
  )
end

---One that runs a `job` each time that it is enrolled. A new coroutine for each check of a lease
---would be a third of the garbage that a game server's collector has to clear.
---@param scheduler tributary.Scheduler
---@return tributary.Fiber
function Fiber.new_spare(scheduler)
  return Fiber.new(scheduler, function()
    local fiber = current.fiber --[[@as tributary.Fiber]]
    while true do
      fiber.job()
      fiber.job = nil
      if #scheduler.spare == MOST_SPARE then
        return
      end
      scheduler:forget(fiber)
      table.insert(scheduler.spare, fiber)
      coroutine.yield()
    end
  end)
end

---@param outcome table
function Fiber:finish(outcome)
  self.outcome = outcome
  self.scheduler:forget(self)
  if self.ended then
    self.ended:set()
  end
  if self.on_end then
    self.on_end()
  end
end

---@param fiber tributary.Fiber
---@param outer tributary.Fiber?
local function settle(fiber, outer, resumed, ...)
  current.fiber, current.depth = outer, current.depth - 1
  if coroutine.status(fiber.thread) == "dead" then
    fiber:finish(tables.pack(resumed, ...))
  elseif (...) ~= nil then
    yields.refuse(fiber.thread)
    return fiber:resume()
  elseif not fiber.wait and fiber.scheduler.fibers[fiber] then
    fiber.scheduler:park(fiber, core.now()) -- a plain yield: it goes on in the next step
  end
end

---@param ... any the function's arguments, the first time
function Fiber:resume(...)
  local outer, arguments = rawget(current, "fiber"), self.arguments
  if arguments then
    self.arguments = nil
    return self:resume(tables.unpack(arguments, 1, arguments.n))
  end
  current.fiber, current.depth, self.wait = self, current.depth + 1, nil
  settle(self, outer, coroutine.resume(self.thread, ...))
end

---Returns once the fiber, which has been parked, is resumed.
function Fiber:suspend() -- luacheck: no self
  coroutine.yield()
end

---@param message string
---@return string
function Fiber:traceback(message)
  return debug.traceback(self.thread, message)
end

---@return boolean
function Fiber:can_yield()
  return self.thread == coroutine.running() and core.is_yieldable()
end

---@return tributary.Event
function Fiber:end_event()
  self.ended = self.ended or Event.new()
  self.ended.is_set = self.outcome ~= nil
  return self.ended
end

function Fiber:cancel()
  self.cancelled = true
  if self.wait then
    self.wait:wake()
  end
  for _, child in ipairs(self.children or {}) do
    child:cancel()
  end
end

---A cancelled fiber's calls return at once, so one that ignores them would never yield again.
function Fiber:give_way()
  self.refusals = (self.refusals or 0) + 1
  if self.refusals % REFUSALS_IN_A_ROW == 0 and self:can_yield() then
    self.scheduler:park(self, core.now())
    self:suspend()
  end
end

return Fiber
