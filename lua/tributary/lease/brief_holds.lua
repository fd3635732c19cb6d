-- The holds that transactions take on entities which no server has leased. A host's transactions on one
-- entity queue, and share its hold. It ends when none of them wants it, or after a short turn if another host waits.
local acquire = require("tributary.lease.acquire")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local leaving = require("tributary.lease.leaving")
local Mutex = require("tributary.driver.mutex")
local tables = require("tributary.support.tables")

local brief_holds = {}

-- Passing a hold on costs about three round trips.
local TURN_SECONDS = 0.2
local TERMS = {
  duration = drafts.BRIEF_DURATION,
  stamp_every = drafts.BRIEF_DURATION / 6, -- nobody asks it anything, so it shows life at each check
  resend_after = drafts.BRIEF_DURATION / 4,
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
local function clean_up(leases, bid, seconds)
  leases.bids:abandon(bid, seconds)
  local holder = leases:holder_of(bid.entity)
  if holder and leases:is_unused(holder) then
    Call.detach(bind(pcall, release_if_unused, holder, seconds))
  end
end

---Whether a brief hold may serve one more transaction.
---@param holder tributary.Holder
---@return boolean
local function may_share(holder)
  local now = core.now()
  return now - holder.heard_at < holder.duration / 2
    and (not holder.view.header.lease.waiting or now - holder.held_since < TURN_SECONDS)
end

---@param call tributary.Call
---@param leases tributary.HeldLeases
---@param bid tributary.OwnBid
---@return tributary.Holder? holder, tributary.Failure? failure
local function find_or_take(call, leases, bid)
  local holder = leases:holder_of(bid.entity)
  if holder and holder.phase == "holding" then
    if not holder.is_brief or holder.game.busy_in or may_share(holder) then
      return holder
    end
  end
  leases.bids:open(bid, call)
  local view, failure = leases:take(call, bid)
  return view and leases:hold(bid, view, TERMS, {}), failure
end

---Calls `fn` at this caller's turn, with this host's holder of the entity: a lease's, or else a brief one.
---@generic T
---@param call tributary.Call
---@param leases tributary.HeldLeases
---@param entity tributary.Entity
---@param fn fun(holder: tributary.Holder): T?, any
---@return T? result, any failure
function brief_holds.with_holder(call, leases, entity, fn)
  local bid = acquire.brief_bid(entity, "doubt") --[[@as tributary.OwnBid]]
  local done = bind(clean_up, leases, bid, leaving.clean_up_seconds(call, TERMS.duration))
  local function use()
    local holder, failure = find_or_take(call, leases, bid)
    if not holder then
      return nil, failure
    end
    return fn(holder)
  end
  local entity_id = entity.key.stream.entity_id
  return tables.finally(done, pcall(Mutex.run, leases.turns, entity_id, call, use, done))
end

return brief_holds
