-- The holds that transactions take on entities which no server has leased. A host's transactions on one
-- entity queue, and share its hold. That is let go once none is left, or another host has waited its turn.
local acquire = require("tributary.lease.acquire")
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local leaving = require("tributary.lease.leaving")
local Mutex = require("tributary.driver.mutex")
local tables = require("tributary.support.tables")

local brief_holds = {}

local TERMS = {
  duration = drafts.BRIEF_DURATION,
  autosave = math.huge,
  takes_messages = false,
  is_brief = true,
  last_capture = drafts.EMPTY_CAPTURE, -- only a transaction stores its state
}

---@param holder tributary.Holder
---@param seconds number
local function release_if_unused(holder, seconds)
  local call = Call.begin({ timeout = seconds, upkeep = true })
  call:give_way() -- its last user may be back at once
  if holder.owner:is_unused(holder) and not leaving.release(holder, call) then
    holder.entity:delete_if_empty(call, holder.view)
  end
end

---@param leases tributary.HeldLeases
---@param bid tributary.OwnBid
---@param seconds number
local function part(leases, bid, seconds)
  leases.bids:abandon(bid, seconds)
  local holder = leases:holder_of(bid.entity)
  if holder and leases:is_unused(holder) then
    Call.detach(bind(pcall, release_if_unused, holder, seconds))
  end
end

---@param call tributary.Call
---@param leases tributary.HeldLeases
---@param bid tributary.OwnBid
---@return tributary.Holder? holder, tributary.Failure? failure
local function find_or_take(call, leases, bid)
  local holder = leases:holder_of(bid.entity)
  if holder and holder.phase == "holding" then
    if not holder.is_brief or holder.game.busy_in or agenda.may_share(holder, core.now()) then
      return holder
    end
  end
  leases.bids:open(bid, call)
  local view, failure = leases:take(call, bid)
  return view and leases:hold(call, bid, view, TERMS, {}), failure
end

---Calls `fn` at this caller's turn, with this host's holder of the entity: a lease's, or else a brief one.
---@generic T
---@param call tributary.Call
---@param leases tributary.HeldLeases
---@param entity tributary.Entity
---@param own tributary.Holder? no other will do
---@param fn fun(holder: tributary.Holder): T?, any
---@return T? result, any failure
function brief_holds.with_holder(call, leases, entity, own, fn)
  local bid = acquire.brief_bid(entity, "doubt") --[[@as tributary.OwnBid]]
  local done = bind(part, leases, bid, leaving.time_to_part(call, TERMS.duration))
  local function use()
    if own then
      return fn(own)
    end
    local holder, failure = find_or_take(call, leases, bid)
    if not holder then
      return nil, failure
    end
    return fn(holder)
  end
  local entity_id = entity.key.stream.entity_id
  return tables.finally(done, pcall(Mutex.run, leases.using, entity_id, call, use, done))
end

return brief_holds
