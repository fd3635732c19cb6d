-- Work that one caller does for all who wait for it. If that caller gives up, the next one does it.
local WaitQueue = require("tributary.driver.wait_queue")

---@class tributary.SingleFlight
---@field private queues table<any, tributary.WaitQueue>
local SingleFlight = {}
SingleFlight.__index = SingleFlight

---@return tributary.SingleFlight
function SingleFlight.new()
  return setmetatable({ queues = {} }, SingleFlight)
end

---Calls `work` at this caller's turn, if it is still needed by then.
---@param key any
---@param call tributary.Call
---@param is_needed fun(): any
---@param work fun(): tributary.Failure?
---@param rank? number the lowest goes first
---@return tributary.Failure? failure that of `work`, or of a call which ended while it waited
function SingleFlight:run(key, call, is_needed, work, rank)
  local queue = WaitQueue.of(self.queues, key, call)
  local place = queue:join(rank)
  local failure = queue:await(place, call)
  if failure or not is_needed() then
    queue:leave(place)
    return failure
  end
  return queue:hold(place, work)
end

return SingleFlight
