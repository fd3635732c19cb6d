-- Callers that take turns. A queue only saves work or keeps order, and nothing is safe because of
-- it: a caller goes straight ahead where it cannot wait, or where the queue is on another driver,
-- which might not run while it waits.
local Event = require("tributary.driver.event")
local tables = require("tributary.support.tables")

---@class tributary.Place
---@field called tributary.Event pulsed when it has come to the front
---@field rank number
---@field ahead tributary.Place?
---@field behind tributary.Place?
---@field has_left boolean?

---@class tributary.WaitQueue
---@field driver tributary.Driver
---@field first tributary.Place?
---@field last tributary.Place?
---@field private last_upkeep tributary.Place?
---@field private owner table<any, tributary.WaitQueue>
---@field private key any
local WaitQueue = {}
WaitQueue.__index = WaitQueue

---The queue for that key, which is in `queues` for as long as anyone is in it.
---@param queues table<any, tributary.WaitQueue>
---@param key any
---@param call tributary.Call
---@return tributary.WaitQueue
function WaitQueue.of(queues, key, call)
  local driver, queue = call:find_driver(), queues[key]
  if queue and queue.driver == driver and not queue.driver.blocks then
    return queue
  end
  local owner = driver and not queue and queues or {}
  owner[key] = setmetatable({ driver = driver, owner = owner, key = key }, WaitQueue)
  return owner[key]
end

---@private
---@param ahead tributary.Place? nil for the front
---@param rank number
---@return tributary.Place
function WaitQueue:insert(ahead, rank)
  local place = { called = Event.new(), rank = rank, ahead = ahead }
  place.called.on_abandoned = self.driver
    and self.driver.guard
    and function()
      self:leave(place)
    end
  if ahead then
    place.behind, ahead.behind = ahead.behind, place
  else
    place.behind, self.first = self.first, place
  end
  if place.behind then
    place.behind.ahead = place
  else
    self.last = place
  end
  return place
end

---@param rank? number the lowest goes first; without one, the order is that of arrival
---@return tributary.Place
function WaitQueue:join(rank)
  local first, last = self.first, self.last
  local ahead = last
  rank = rank or 0
  if first and last and rank - first.rank < last.rank - rank then
    ahead = first.rank <= rank and first or nil
    while ahead and ahead.behind and ahead.behind.rank <= rank do
      ahead = ahead.behind
    end
  end
  while ahead and ahead.rank > rank do
    ahead = ahead.ahead
  end
  return self:insert(ahead, rank)
end

---Upkeep gets every second turn, however many others are waiting.
---@return tributary.Place
function WaitQueue:join_as_upkeep()
  local previous, ahead = self.last_upkeep, self.first
  if previous and not previous.has_left then
    ahead = previous.behind or previous
  end
  self.last_upkeep = self:insert(ahead, ahead and ahead.rank or 0)
  return self.last_upkeep
end

---@param place tributary.Place
function WaitQueue:leave(place)
  if place.has_left then
    return
  end
  local ahead, behind = place.ahead, place.behind
  place.has_left, place.ahead, place.behind = true, nil, nil
  if behind then
    behind.ahead = ahead
  else
    self.last = ahead
  end
  if ahead then
    ahead.behind = behind
  elseif behind then
    self.first = behind
    behind.called:pulse()
  else
    self.first, self.owner[self.key] = nil, nil
  end
end

---Waits until `place` is first.
---@param place tributary.Place
---@param call tributary.Call
---@return tributary.Failure? failure if the call ended first
function WaitQueue:await(place, call)
  while self.first ~= place do
    local first = self.first --[[@as tributary.Place]]
    if first.called:is_abandoned() then
      self:leave(first)
    elseif call:is_over() then
      return call:ending("behind other calls")
    else
      self.driver:wait(place.called, call.deadline, call)
    end
  end
end

---Calls `fn` as the first in the queue, and then leaves it, however that ends.
---@param place tributary.Place
---@param fn function
---@param on_killed? function from `bind`; called if the caller is killed before it has the results
---@return any ...
function WaitQueue:hold(place, fn, on_killed)
  place.rank = -math.huge
  local function leave()
    self:leave(place)
  end
  if self.driver and self.driver.guard then
    return self.driver:guard(
      fn,
      { clean_up = leave, sign_of_life = place.called, on_killed = on_killed }
    )
  end
  return tables.finally(leave, pcall(fn))
end

return WaitQueue
