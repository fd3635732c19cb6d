-- One caller at a time for each key, in the order of arrival. Like any wait queue, it lets a
-- caller that cannot wait go straight ahead, so it may keep order but must not be what keeps data safe.
local WaitQueue = require("tributary.driver.wait_queue")

---@class tributary.Mutex
---@field private queues table<any, tributary.WaitQueue>
local Mutex = {}
Mutex.__index = Mutex

---@return tributary.Mutex
function Mutex.new()
  return setmetatable({ queues = {} }, Mutex)
end

---@param key any
---@return tributary.Driver? driver that of a holder who is still alive
function Mutex:held_on(key)
  local queue = self.queues[key]
  local is_held = queue and queue.first and not queue.first.called:is_abandoned()
  return is_held and not queue.driver.closed and queue.driver or nil
end

---Calls `fn` when those who came earlier have finished.
---@generic T
---@param key any
---@param call tributary.Call
---@param fn fun(): T?, tributary.Failure?
---@param on_killed? function from `bind`; called if the caller is killed before it has the results
---@return T? value, tributary.Failure? failure `fn`'s, or that of a call which ended while it waited
function Mutex:run(key, call, fn, on_killed)
  local queue = WaitQueue.of(self.queues, key, call)
  local place = queue:join()
  local failure = queue:await(place, call)
  if failure then
    queue:leave(place)
    return nil, failure
  end
  return queue:hold(place, fn, on_killed)
end

return Mutex
