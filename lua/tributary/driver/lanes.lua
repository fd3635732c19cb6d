-- A loop's work, in two lanes: its tasks' calls, and the upkeep of leases. Each has queues of its own,
-- and when both have requests to send they share the slots evenly, so neither can starve the other.
-- Urgent upkeep, which is little and which a newcomer waits for, goes ahead of both.
-- Hedges have as many slots again, since the slow reads that they are to overtake may hold all of those.
local Queue = require("tributary.support.queue")

---@class tributary.Lane
---@field ready tributary.Queue of fibers
---@field unsent tributary.Queue of waits
---@field in_flight integer
---@field most integer in flight

---@class tributary.Lanes
---@field calls tributary.Lane
---@field upkeep tributary.Lane
---@field urgent tributary.Lane
---@field hedges tributary.Lane
---@field flying table<integer, tributary.Wait> those that have a slot, by ticket
---@field private last_ticket integer
---@field private slots integer
---@field private last tributary.Lane? the one that started a request last
local Lanes = {}
Lanes.__index = Lanes

-- What a lane leaves free, so that the other need not wait for a slow request to end.
local RESERVED_SHARE = 1 / 8

---@param most integer
---@return tributary.Lane
local function new_lane(most)
  return { ready = Queue.new(), unsent = Queue.new(), in_flight = 0, most = most }
end

---@param slots integer
---@return tributary.Lanes
function Lanes.new(slots)
  local upkeep = new_lane(slots - math.floor(slots * RESERVED_SHARE))
  local calls, hedges = new_lane(slots), new_lane(slots)
  hedges.ready = calls.ready
  local urgent = new_lane(upkeep.most)
  local lanes = { slots = slots, calls = calls, upkeep = upkeep, urgent = urgent, hedges = hedges }
  lanes.flying, lanes.last_ticket = {}, 0
  return setmetatable(lanes, Lanes)
end

---@param fiber tributary.Fiber
---@param call tributary.Call?
---@return tributary.Lane
function Lanes:of(fiber, call)
  if fiber.is_urgent then
    return self.urgent
  end
  return (fiber.background or call and call.upkeep) and self.upkeep or self.calls
end

---Until a loop has leases, its calls may use every slot.
function Lanes:reserve_for_upkeep()
  self.calls.most = self.upkeep.most
end

---@param lane tributary.Lane
---@return boolean
local function wants_slot(lane)
  return lane.in_flight < lane.most and not lane.unsent:is_empty()
end

---@private
---@return tributary.Lane? lane the one that gets the next slot, if there is one
function Lanes:next_to_send()
  local calls, upkeep = self.calls, self.upkeep
  if wants_slot(self.hedges) then
    return self.hedges
  elseif calls.in_flight + upkeep.in_flight + self.urgent.in_flight >= self.slots then
    return nil
  elseif wants_slot(self.urgent) then
    return self.urgent
  elseif not wants_slot(upkeep) then
    return wants_slot(calls) and calls or nil
  end
  local lead = upkeep.in_flight - calls.in_flight
  return wants_slot(calls) and (lead > 0 or lead == 0 and self.last == upkeep) and calls or upkeep
end

---@return tributary.Wait? wait the next whose request can start now
function Lanes:take_unsent()
  local lane = self:next_to_send()
  if lane == self.calls or lane == self.upkeep then
    self.last = lane
  end
  return lane and lane.unsent:pop()
end

---@param wait tributary.Wait
---@return integer ticket that names its transfer
function Lanes:take_slot(wait)
  local ticket = self.last_ticket + 1
  self.last_ticket, wait.lane.in_flight = ticket, wait.lane.in_flight + 1
  self.flying[ticket], wait.ticket = wait, ticket
  return ticket
end

---@param wait tributary.Wait
function Lanes:free_slot(wait)
  if self.flying[wait.ticket] then
    self.flying[wait.ticket], wait.lane.in_flight = nil, wait.lane.in_flight - 1
  end
end

---A call keeps its slot until it has taken its reply, which bounds the replies in memory. Upkeep does not:
---behind a backlog of rounds it would hold every slot for seconds, and almost nothing would be saved.
---@param ticket integer of a transfer that has ended
---@return tributary.Wait
function Lanes:note_answer(ticket)
  local wait = self.flying[ticket]
  if wait.lane == self.upkeep then
    self:free_slot(wait)
  end
  return wait
end

---@return boolean
function Lanes:has_work()
  return not self.calls.ready:is_empty()
    or not self.upkeep.ready:is_empty()
    or not self.urgent.ready:is_empty()
    or self:next_to_send() ~= nil
end

return Lanes
