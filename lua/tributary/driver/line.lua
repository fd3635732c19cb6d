-- Callers that take turns. A line only saves work or keeps order, and nothing is safe because of
-- it: a caller goes straight ahead where it cannot wait, or where the line is on another driver,
-- which might not run while it waits.
local Event = require("tributary.driver.event")
local tables = require("tributary.support.tables")

---@class tributary.Place
---@field called tributary.Event pulsed when it has come to the front
---@field rank number
---@field ahead tributary.Place?
---@field behind tributary.Place?
---@field has_left boolean?

---@class tributary.Line
---@field driver tributary.Driver
---@field first tributary.Place?
---@field last tributary.Place?
---@field gathering any for those in it to share
---@field private owner table<any, tributary.Line>
---@field private name any
local Line = {}
Line.__index = Line

---The line of that name, which is in `lines` for as long as anyone is in it.
---@param lines table<any, tributary.Line>
---@param name any
---@param call tributary.Call
---@return tributary.Line
function Line.of(lines, name, call)
  local driver, line = call:find_driver(), lines[name]
  if line and line.driver == driver and not line.driver.blocks then
    return line
  end
  local owner = driver and not line and lines or {}
  owner[name] = setmetatable({ driver = driver, owner = owner, name = name }, Line)
  return owner[name]
end

---Whether anyone who is still alive is at the front of that line.
---@param lines table<any, tributary.Line>
---@param name any
---@return boolean
function Line.is_taken(lines, name)
  local first = lines[name] and lines[name].first
  return first ~= nil and not first.called:is_abandoned() and not (lines[name].driver or {}).closed
end

---@param rank? number the lowest goes first; without one, the order is that of arrival
---@return tributary.Place
function Line:join(rank)
  local first, last = self.first, self.last
  local place, ahead = { called = Event.new(), rank = rank or 0 }, last
  if first and last and place.rank - first.rank < last.rank - place.rank then
    ahead = first.rank <= place.rank and first or nil
    while ahead and ahead.behind and ahead.behind.rank <= place.rank do
      ahead = ahead.behind
    end
  end
  while ahead and ahead.rank > place.rank do
    ahead = ahead.ahead
  end
  place.ahead, place.behind = ahead, ahead and ahead.behind or not ahead and first or nil
  place.called.on_abandoned = self.driver
    and self.driver.guard
    and function()
      self:leave(place)
    end
  if ahead then
    ahead.behind = place
  else
    self.first = place
  end
  if place.behind then
    place.behind.ahead = place
  else
    self.last = place
  end
  return place
end

---@param place tributary.Place
function Line:leave(place)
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
    self.first, self.owner[self.name] = nil, nil
  end
end

---Waits until `place` is first.
---@param place tributary.Place
---@param call tributary.Call
---@return true? is_first, string? message, tributary.Failure? failure
function Line:await(place, call)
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
  return true
end

---Calls `fn` as the first in line, and then leaves it, however that ends.
---@param place tributary.Place
---@param fn function
---@param on_killed? function from `bind`; called if the caller is killed before it has the results
---@return any ...
function Line:hold(place, fn, on_killed)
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

---Calls `act` at that rank's turn, if it is still needed by then.
---@param call tributary.Call
---@param rank number
---@param is_needed fun(): any
---@param act fun(): tributary.Failure?
---@return tributary.Failure? failure its own; or that of a call which ended while it waited
function Line:turn(call, rank, is_needed, act)
  local place = self:join(rank)
  local _, _, failure = self:await(place, call)
  if failure or not is_needed() then
    self:leave(place)
    return failure
  end
  return self:hold(place, act)
end

---Calls `fn` when those who came earlier have finished.
---@param call tributary.Call
---@param fn function
---@param on_killed? function as for `hold`
---@return any ... its results; or the failure of a call that ended while it waited
function Line:run(call, fn, on_killed)
  local place = self:join()
  local _, message, failure = self:await(place, call)
  if failure then
    self:leave(place)
    return nil, message, failure
  end
  return self:hold(place, fn, on_killed)
end

return Line
