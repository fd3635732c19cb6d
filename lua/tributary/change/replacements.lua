-- An operator's changes to a record that a game may be using. A holder is asked to save and let go, as
-- by a newcomer, and transactions are settled. So no play is lost, and no trade is left half done.
local acquire = require("tributary.lease.acquire")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")

local replacements = {}

local WITHDRAWAL_SECONDS = 5

---Calls `fn` with a view that nobody else holds and that has nothing left to settle, again for as long
---as it loses a race.
---@generic T
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param fn fun(view: tributary.View): T?, tributary.Failure? from `etag_retry.written`
---@return T? result, tributary.Failure? failure
local function with_record(call, state_type, entity, fn)
  local bid, has_let_go
  local function attempt()
    local view, failure = entity:read(call, { to_replace = true }) ---@type any, tributary.Failure?
    failure = failure or state_type:check_schema(entity.key, view and view.state)
    if view and not failure and view.header and view.header.lease then
      bid = bid or acquire.brief_bid(entity)
      view, failure = acquire.take(call, state_type, bid, view)
      if failure and failure.reason == "leased" then -- a game came first: ask that one
        bid.holder, bid.asked_in = nil, nil
        return etag_retry.written(nil, failure)
      end
    end
    if view and not failure then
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
---@field always_back_up boolean? and not only if the entity has backups

---Replaces the state with what `fn` makes of the record, and keeps the header: its ids, so that nothing
---is paid twice, and its messages. The old state is backed up first.
---@param call tributary.Call
---@param entity tributary.Entity
---@param terms tributary.ReplacementTerms
---@param fn fun(view: tributary.View): tributary.Stored|false|nil, tributary.Failure? false to leave it
---@return tributary.Replacement|false|nil replacement, tributary.Failure? failure
function replacements.replace_state(call, entity, terms, fn)
  local backed_up, undo
  return with_record(call, terms.state_type, entity, function(old)
    local state, failure = fn(old)
    if not state then
      return state, failure
    elseif old.state and old.state.bytes ~= backed_up and entity.key.version == 0 then
      undo, failure = terms.backups:add(call, entity, old.state, not terms.always_back_up)
      if failure then
        return nil, failures.not_applied(failure)
      end
      backed_up = old.state.bytes
    end
    local is_framed = terms.state_type.framed
      or old.header
      or state.encoding ~= core.frame.PLAIN
      or state.schema > 1
    local header = is_framed and headers.with(old.header, { lease = false, epoch = false }) or nil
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
  local with_undo = tables.merge(terms, { always_back_up = true })
  local replacement, failure = replacements.replace_state(call, entity, with_undo, function()
    return backup.state
  end)
  return replacement or nil, failure
end

---Replaces the whole record, header and all.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param envelope tributary.Envelope
---@param check? fun(view: tributary.View): tributary.Failure? may refuse what a holder has left
---@return string? etag, tributary.Failure? failure
function replacements.replace_record(call, state_type, entity, envelope, check)
  return with_record(call, state_type, entity, function(old)
    local refusal = check and check(old)
    if refusal then
      return nil, refusal
    end
    return etag_retry.written(replacements.write_record(call, entity, envelope, old.etag))
  end)
end

---Stores an envelope where there is no record, or over one that nobody holds and that has that etag.
---@param call tributary.Call
---@param entity tributary.Entity
---@param envelope tributary.Envelope
---@param etag string?
---@return string? etag, tributary.Failure? failure
function replacements.write_record(call, entity, envelope, etag)
  local options = call:inner_options({ if_match = etag, if_absent = not etag or nil })
  return failures.outcome(entity.store:write(entity.key, envelope, options))
end

return replacements
