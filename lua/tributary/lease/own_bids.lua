-- One host's attempts to take entities of one type. Each is kept until it wins or is withdrawn, since a record
-- may name it.
local acquire = require("tributary.lease.acquire")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local current = require("tributary.driver.current")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@class tributary.OwnBid: tributary.Bid
---@field call tributary.Call? while that is under way
---@field fiber tributary.Fiber?
---@field listener tributary.Listener?

---@class tributary.OwnBids
---@field refusal tributary.Failure? once the host has stopped
---@field private by_entity table<string, tributary.OwnBid[]>
local OwnBids = {}
OwnBids.__index = OwnBids

---@return tributary.OwnBids
function OwnBids.new()
  return setmetatable({ by_entity = {} }, OwnBids)
end

---@private
---@param entity tributary.Entity
---@return tributary.OwnBid[]
function OwnBids:on(entity)
  return self.by_entity[entity.key.stream.entity_id] or {}
end

---@param bid tributary.OwnBid
---@param call tributary.Call?
function OwnBids:open(bid, call)
  local bids = tables.merge(self:on(bid.entity))
  bid.call, bid.fiber, bid.refusal = call, current.fiber, self.refusal
  bids[#bids + 1] = bid
  self.by_entity[bid.entity.key.stream.entity_id] = bids
end

---@param bid tributary.OwnBid one that has won, or has left nothing behind
function OwnBids:remove(bid)
  local bids = tables.without(self:on(bid.entity), { bid })
  self.by_entity[bid.entity.key.stream.entity_id] = bids[1] and bids or nil
end

---Whether an `acquire` of it is under way, and still wanted.
---@param entity tributary.Entity
---@return boolean
function OwnBids:is_acquiring(entity)
  local last
  for _, bid in ipairs(self:on(entity)) do
    last = bid.wants == "lease" and bid or last
  end
  local call = last and last.call
  return call ~= nil
    and call:remaining() > 0
    and not (call.cancel or {}).cancelled
    and not (last.fiber or {}).cancelled
end

---@package
---@param call tributary.Call
---@param bid tributary.OwnBid
---@return tributary.Failure?
function OwnBids:withdraw(call, bid)
  bid.refusal = bid.refusal or acquire.refusal(bid.entity)
  local failure = bid.has_written and acquire.withdraw(call, bid) or nil
  if not failure then
    bid.has_written = false
    self:remove(bid)
  end
  return failure
end

---Withdraws what earlier calls have left on its entity, so that it does not wait for those.
---@param call tributary.Call
---@param bid tributary.OwnBid
---@return tributary.Failure?
function OwnBids:withdraw_others(call, bid)
  for _, other in ipairs(self:on(bid.entity)) do
    local is_waiting = not other.has_written and other.call and other.call:remaining() > 0
    local failure = other ~= bid and not is_waiting and self:withdraw(call, other)
    if failure then
      return failure
    end
  end
end

---@param self tributary.OwnBids
---@param bid tributary.OwnBid
---@param seconds number
local function withdraw_now(self, bid, seconds)
  pcall(self.withdraw, self, Call.begin({ timeout = seconds, upkeep = true }), bid)
end

---Withdraws a bid that is still open in the background, so that nobody has to wait for it. If that fails, this
---host's next bid for the entity tries again, and so does its stop.
---@param bid tributary.OwnBid
---@param seconds number
function OwnBids:abandon(bid, seconds)
  if tables.find(self:on(bid.entity), bid) then
    bid.call, bid.fiber = nil, nil
    Call.detach(bind(withdraw_now, self, bid, seconds))
  end
end

---Calls off every bid, now and later.
---@param call tributary.Call
---@return fun()[] jobs that withdraw them. If one fails, a newcomer waits, and nothing is lost
function OwnBids:close(call)
  local jobs = {}
  self.refusal =
    failures.new("invalid_operation", "the host has been stopped", { reason = "closed" })
  for _, entity_id in ipairs(tables.sorted_keys(self.by_entity)) do
    for _, bid in ipairs(self.by_entity[entity_id]) do
      bid.refusal = self.refusal
      jobs[#jobs + 1] = function()
        self:withdraw(call, bid)
      end
    end
  end
  return jobs
end

return OwnBids
