-- An operator's changes to a record that a game may be using. A holder is asked to save and let go, as
-- by a newcomer, and transactions are settled. So no play is lost, and no trade is left half done.
local acquire = require("tributary.lease.acquire")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local recovery = require("tributary.record.recovery")
local server_record = require("tributary.record.server_record")
local tables = require("tributary.support.tables")

local replacements = {}

local WITHDRAWAL_SECONDS = 5
local FRESH_DURATIONS = 21 -- a living holder stamps more often

---Calls `fn` with a view that nobody else holds, again for as long as it loses a race.
---@generic T
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param trades "settle"|"leave" what is done about its transactions first
---@param fn fun(view: tributary.View): T?, tributary.Failure? from `etag_retry.written`
---@return T? result, tributary.Failure? failure
local function with_record(call, state_type, entity, trades, fn)
  local bid, has_let_go
  local function attempt()
    local view, failure = entity:read(call, { to_replace = true }) ---@type any, tributary.Failure?
    failure = failure or state_type:check_schema(entity.key, view and view.state)
    if view and not failure and view.header and view.header.lease then
      bid = bid or acquire.brief_bid(entity, "request")
      view, failure = acquire.take(call, state_type, bid, view)
      if failure and failure.reason == "leased" then -- a game came first: ask that one
        bid.holder, bid.asked_in = nil, nil
        return etag_retry.written(nil, failure)
      end
    end
    if view and not failure and trades == "settle" then
      view, failure = recovery.settle_all(call, entity, view, true)
    end
    if not view or failure then
      return nil, failure
    elseif view.header and view.header.lease and view.header.lease.holder ~= (bid and bid.id) then
      return etag_retry.written(nil, acquire.refusal(entity))
    end
    local result, refusal = fn(view)
    has_let_go = not refusal and result ~= false
    return result, refusal
  end

  local outcome = tables.pack(pcall(etag_retry.run, call, math.huge, attempt))
  if bid and bid.has_written and not has_let_go then
    acquire.withdraw(Call.begin({ timeout = WITHDRAWAL_SECONDS, blocking = call.blocking }), bid)
  end
  return tables.finally(nil, tables.spread(outcome))
end

---@class tributary.Replacement
---@field old tributary.View
---@field new tributary.View
---@field undo integer? the time of a backup of the old state

---@class tributary.ReplacementTerms
---@field state_type tributary.StateType
---@field backups tributary.Backups
---@field purpose "undo"|"undo_if_any"|nil of the backup of the old state; nil for none
---@field header tributary.Header? for a record that has none left

---@param call tributary.Call
---@param entity tributary.Entity
---@param terms tributary.ReplacementTerms
---@return fun(old: tributary.View): integer?, tributary.Failure? back_up which does so once for each state
local function undoer(call, entity, terms)
  local backed_up, time
  return function(old)
    local failure
    if terms.purpose and old.state and old.state.bytes ~= backed_up and entity.key.version == 0 then
      time, failure = terms.backups:add(call, entity, old, terms.purpose)
      backed_up = not failure and old.state.bytes
    end
    return time, failures.not_applied(failure)
  end
end

---Replaces the state with what `fn` makes of the record, and keeps the header: its ids, so that nothing
---is paid twice, and its messages. The old state is backed up first.
---@param call tributary.Call
---@param entity tributary.Entity
---@param terms tributary.ReplacementTerms
---@param fn fun(view: tributary.View): tributary.Stored|false|nil, tributary.Failure? false to leave it
---@return tributary.Replacement|false|nil replacement, tributary.Failure? failure
function replacements.replace_state(call, entity, terms, fn)
  local back_up = undoer(call, entity, terms)
  return with_record(call, terms.state_type, entity, "settle", function(old)
    local state, failure = fn(old)
    local undo
    if state then
      undo, failure = back_up(old)
    end
    if failure then
      return nil, failure
    elseif not state then
      return false
    end
    local kept = old.header or not old.state and terms.header
    local is_framed = kept
      or terms.state_type.framed
      or state.encoding ~= core.frame.PLAIN
      or state.schema > 1
    local header = is_framed and headers.with(kept or nil, { lease = false, epoch = false }) or nil
    local new
    new, failure = entity:write(call, old, { header = header, state = state })
    return etag_retry.written(new and { old = old, new = new, undo = undo }, failure)
  end)
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param terms tributary.ReplacementTerms
---@param backup tributary.Backup
---@return tributary.Replacement? replacement, tributary.Failure? failure
function replacements.restore(call, entity, terms, backup)
  local with_undo = tables.merge(terms, { purpose = "undo", header = backup.header })
  local replacement, failure = replacements.replace_state(call, entity, with_undo, function()
    return backup.state
  end)
  return replacement or nil, failure
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param envelope tributary.Envelope
---@param etag string? nil to create it
---@return string? etag, tributary.Failure? failure
local function write_record(call, entity, envelope, etag)
  local options = call:inner_options({ if_match = etag, if_absent = not etag or nil })
  return failures.outcome(entity.store:write(entity.key, envelope, options))
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param envelope tributary.Envelope
---@return string? etag, tributary.Failure? failure `conflict` if there is a record
function replacements.create_record(call, entity, envelope)
  return write_record(call, entity, envelope)
end

---Such a record, as in a backup store, has the lease and the trades of its source. Nobody here would
---answer for them, and settling a trade would change the copies of its other records.
---@param old tributary.Header?
---@param new tributary.Header?
---@return boolean
local function looks_like_earlier_copy(old, new)
  local fate = old and new and old.life and new.life == old.life and headers.fate(new, old)
  return fate == "applied" or fate == "unknown"
end

---Even in an earlier copy, a fresh lease that the source does not share may be alive.
---@param call tributary.Call
---@param entity tributary.Entity
---@param old tributary.Header?
---@param new tributary.Header?
---@return boolean
local function needs_handover(call, entity, old, new)
  if not old or not (old.lease or old.pending or old.marks or old.mail) then
    return false
  end
  local claim = old.lease
  if not new or not looks_like_earlier_copy(old, new) then
    return true
  elseif not claim or claim.holder == (new.lease or {}).holder then
    return false
  end
  return os.time() - (server_record.stamp_of(call, entity, claim) or math.huge)
    <= FRESH_DURATIONS * claim.duration
end

---Replaces the whole record, header and all.
---@param call tributary.Call
---@param entity tributary.Entity
---@param terms tributary.ReplacementTerms
---@param known { etag: string?, header: tributary.Header? } the record as the caller has seen it
---@param envelope tributary.Envelope
---@param check fun(view: tributary.View): tributary.Failure? may refuse what a holder has left
---@return string? etag, tributary.Failure? failure
function replacements.replace_record(call, entity, terms, known, envelope, check)
  local incoming = Entity.view_of(entity.key, envelope) or {}
  if not terms.purpose and not needs_handover(call, entity, known.header, incoming.header) then
    return write_record(call, entity, envelope, known.etag)
  end
  local back_up = undoer(call, entity, terms)
  local is_copy = not terms.purpose and looks_like_earlier_copy(known.header, incoming.header)
  return with_record(call, terms.state_type, entity, is_copy and "leave" or "settle", function(old)
    local refusal = check(old) or select(2, back_up(old))
    if refusal then
      return nil, refusal
    end
    return etag_retry.written(write_record(call, entity, envelope, old.etag))
  end)
end

return replacements
