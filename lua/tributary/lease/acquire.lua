-- Taking an entity from its holder, or from nobody. It performs the moves of newcomer.lua.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local newcomer = require("tributary.lease.newcomer")
local notices = require("tributary.record.notices")
local server_record = require("tributary.record.server_record")
local tables = require("tributary.support.tables")

local acquire = {}

local now, revise, with = core.now, Entity.revise, headers.with

local LONG_AGO = -math.huge

---A holder's or a newcomer's id, and the record that may name it.
---@class tributary.Bid: tributary.Watch
---@field entity tributary.Entity
---@field duration number? of the lease that it wants
---@field server string? the id of its host's server record
---@field has_written boolean? or has tried to
---@field refusal tributary.Failure? it has been called off, and must write no more

---@param entity tributary.Entity
---@return tributary.Failure
function acquire.refusal(entity)
  return failures.new(
    "conflict",
    entity:name() .. " is held under a lease: acquire it, or send it a message",
    { reason = "leased" }
  )
end

---A bid for the moment that a transaction or an operator's change takes. One that asks an ordinary holder
---to let go is passed the hold, since a game that acquires again at once would otherwise come first.
---@param entity tributary.Entity
---@param asks "request"|"doubt"
---@return tributary.Bid
function acquire.brief_bid(entity, asks)
  return { id = core.random_id(), asks = asks, entity = entity, wants = "brief" }
end

---@param bid tributary.Bid
---@param move string
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
local function draft(bid, move, view)
  local claim = view.header and view.header.lease
  if move == "take" and bid.wants == "brief" then
    return revise(view, drafts.brief_hold(bid.id, claim and claim.waiting, os.time()))
  elseif move == "take" and bid.wants == "lease" then
    local own = { holder = bid.id, duration = bid.duration, stamp = os.time(), server = bid.server }
    return revise(view, { lease = own, epoch = core.random_id() })
  elseif move == "take" and claim then
    return revise(view, { lease = false, epoch = false })
  elseif move == "ask" and claim then
    local question = not claim[bid.asks] and { [bid.asks] = bid.id } or {}
    if question.request then
      question.asked_at, question.waiting = os.time(), bid.wants == "brief" and { bid.id } or false
    end
    return revise(view, { lease = with(claim, question) })
  elseif move == "join_line" and claim then
    local waiting = tables.merge(claim.waiting)
    waiting[#waiting + 1] = bid.id
    return revise(view, { lease = with(claim, { waiting = waiting }) })
  elseif move == "lost" and bid.asks == "request" then
    local text = "another newcomer acquired " .. bid.entity:name() .. " first"
    return nil, failures.new("conflict", text, { reason = "leased" })
  elseif move == "lost" then
    return nil, acquire.refusal(bid.entity)
  end
end

---@param bid tributary.Bid
---@param view tributary.View
---@return boolean
local function has_won(bid, view)
  local claim = view.header and view.header.lease
  if bid.wants == "clear" then
    return not claim
  end
  return claim ~= nil
    and claim.holder == bid.id
    and (claim.brief and "brief" or "lease") == bid.wants
end

---A holder with `notify` does not look by itself, so the wait starts when its notice is stored. That is
---repeated, in case the store has lost it. A server that another has waited out is not waited for again.
---@param call tributary.Call
---@param bid tributary.Bid
---@param view tributary.View
---@return tributary.Failure?
local function give_notice(call, bid, view)
  local claim = view.header.lease --[[@as tributary.Claim]]
  local silence = bid.silence --[[@as tributary.Silence]]
  if not claim.server or now() - (silence.notified_at or LONG_AGO) < agenda.period(claim) then
    return nil
  end
  local record, failure =
    notices.leave(call, bid.entity, claim, { writes = view.header.writes, is_urgent = true })
  if not silence.notified_at then
    silence.since, silence.acknowledgements = now(), record and record.acknowledgements
  end
  if failure then
    return not failures.is_transient(failure) and failure or nil
  end
  silence.notified_at, bid.server_stamp = now(), record and record.stamp
  if record and (record.silent_for or 0) >= newcomer.patience(bid, claim, os.time()) then
    silence.since, silence.acknowledgements = LONG_AGO, nil -- another newcomer has marked it already
  end
end

---Tells a silent holder's server what was taken, and others that they need not wait for it.
---@param call tributary.Call
---@param bid tributary.Bid
---@param taken tributary.View as that holder had left it
local function mark_as_silent(call, bid, taken)
  local claim, acknowledgements = taken.header.lease, bid.silence and bid.silence.acknowledgements
  if claim and acknowledgements then
    local silence = { seconds = now() - bid.silence.since, acknowledgements = acknowledgements }
    notices.leave(
      call:within(agenda.period(claim)),
      bid.entity,
      claim,
      { writes = taken.header.writes + 1, silence = silence }
    )
  end
end

---Reads again after a pause. While this process cannot reach the store, the holder may not either,
---so that time does not count as its silence.
---@param call tributary.Call
---@param bid tributary.Bid
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
local function wait(call, bid, view)
  local claim = view.header.lease --[[@as tributary.Claim]]
  local silence = bid.silence --[[@as tributary.Silence]]
  local refusal = give_notice(call, bid, view)
  if refusal then
    return nil, refusal
  end
  local started = now()
  call:sleep(math.min(newcomer.pause(bid, claim, started, os.time()), call:remaining()))
  if call:is_over() then
    return nil, call:ending("while it waited for the holder of " .. bid.entity:name())
  end
  local sent_at = now()
  local newer, failure = bid.entity:read(call, { if_none_match = view.etag })
  if failure and not failures.is_transient(failure) then
    return nil, failure
  elseif failure then
    silence.since = silence.since + now() - started
  else -- a read may have been retried through an outage
    silence.since = silence.since + math.max(now() - sent_at - agenda.period(claim), 0)
  end
  return newer or view
end

---Makes the bid's id the holder, or nobody, for a bid that only clears.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param bid tributary.Bid
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
function acquire.take(call, state_type, bid, view)
  local entity, move, seen = bid.entity, nil, view
  local function decide(found)
    local refusal = bid.refusal
      or state_type:check_schema(entity.key, found.state)
      or state_type:check_schema(entity.key, found.pending)
    if refusal then
      return nil, refusal
    end
    seen, move, bid.silence = found, newcomer.next(bid, found, now(), os.time())
    bid.has_written = bid.has_written or move == "take" or move == "ask" or move == "join_line"
    return draft(bid, move, found)
  end

  local current, failure = view, nil ---@type tributary.View?, tributary.Failure?
  while current do
    current, failure = entity:change(call, decide, current)
    if current and has_won(bid, current) then
      if move == "take" and seen.header then
        mark_as_silent(call, bid, seen)
      end
      return current
    elseif current and move == "ask" then
      bid.holder, bid.asked_in = seen.header.lease.holder, seen.header.writes + 1
    elseif current and move == "wait" and bid.asks == "doubt" and not call:find_driver() then
      return nil, call:ending("where it could not wait")
    elseif current and move == "wait" then
      current, failure = wait(call, bid, current)
    end
  end
  return nil, failures.not_applied(failure)
end

---Like `take`, and the silence that earlier calls have waited through counts too. So a login that tries again
---and again with a short timeout gets a dead server's player in the end.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param bid tributary.Bid
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
function acquire.take_patiently(call, state_type, bid, view)
  local silences, name = state_type.silences, bid.entity:name()
  local earlier = silences:get(name)
  if earlier then -- the store may have been down between the calls, so that time does not count
    bid.silence = tables.merge(earlier, { since = earlier.since + now() - earlier.paused_at })
    bid.silence.notified_at = earlier.notified_at and LONG_AGO -- so the notice is repeated
    bid.server_stamp = earlier.server_stamp
  end
  local taken, failure = acquire.take(call, state_type, bid, view)
  local is_cut_short = failure and failure.code == "timeout" and bid.silence
  local pause = { paused_at = now(), server_stamp = bid.server_stamp }
  silences:set(name, is_cut_short and tables.merge(bid.silence, pause) or nil)
  return taken, failure
end

---Like `take`, for a bid that asks a doubt. It fails with `conflict` if a living server has a lease. Our
---clock may be the one that is wrong, so a lease that looks abandoned must also leave the doubt unanswered.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param bid tributary.Bid
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
function acquire.take_unless_leased(call, state_type, bid, view)
  local watches, name = state_type.watches, bid.entity:name()
  local earlier, claim, unread = watches:get(name), view.header and view.header.lease, nil
  if earlier then
    bid.holder, bid.asked_in, bid.silence = earlier.holder, earlier.asked_in, earlier.silence
  end
  if claim and newcomer.looks_abandoned(claim, os.time()) then
    bid.server_stamp, unread = server_record.stamp_of(call, bid.entity, claim)
  end
  if unread then
    return nil, unread
  end
  local taken, failure = acquire.take(call, state_type, bid, view)
  -- The watch is kept, so that short calls add up to one long wait.
  local is_cut_short = failure and failure.code == "timeout" and bid.silence
  watches:set(name, is_cut_short and bid or nil)
  local is_leased = is_cut_short and claim and not claim.brief
  return taken, is_leased and acquire.refusal(bid.entity) or failure
end

---Takes back the bid's lease, request or place in line. If there is none it writes all the same, since a
---new etag keeps one that is still on its way from landing.
---@param call tributary.Call
---@param bid tributary.Bid
---@return tributary.Failure?
function acquire.withdraw(call, bid)
  local view, failure = bid.entity:read(call)
  if not view or not view.etag then
    return failure
  end
  local _, unwritten = bid.entity:change(call, function(found)
    local claim = found.header and found.header.lease
    if not claim then
      return with(found, { etag = false })
    elseif claim.holder == bid.id then
      return revise(found, drafts.let_go(found))
    end
    local changes = { waiting = tables.without(claim.waiting or {}, { bid.id }) }
    if claim.request == bid.id then
      -- As a doubt it costs a living holder nothing, and lets the next try go on counting the silence.
      changes.request, changes.asked_at, changes.doubt = false, false, claim.doubt or bid.id
    end
    return revise(found, { lease = with(claim, changes) })
  end, view)
  return unwritten
end

---@param bid tributary.Bid
---@param seconds number
local function leave_line(bid, seconds)
  pcall(acquire.withdraw, Call.begin({ timeout = seconds }), bid)
end

---A view without a lease, or `conflict`. A brief hold is waited for.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
function acquire.clear(call, state_type, entity, view)
  local bid = { id = core.random_id(), wants = "clear", asks = "doubt", entity = entity }
  local cleared, failure = acquire.take_unless_leased(call, state_type, bid, view)
  if failure and view.header.lease.brief and bid.has_written then
    Call.detach(bind(leave_line, bid, math.min(call.timeout / 2, drafts.BRIEF_DURATION)))
  end
  return cleared, failure
end

return acquire
