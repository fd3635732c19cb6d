-- Updates of one entity in one process, in rounds that share a read and a write.
--
-- Callers queue twice in a round: to read, and to write. The first in the queue does it for all. In
-- between, each runs its own function on its own copy of the round's latest state. It is in no queue
-- then, so a function that yields holds nobody up, and at worst loses a race.
local change = require("tributary.change")
local Entity = require("tributary.record.entity")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

---@class tributary.Version
---@field state tributary.Stored?
---@field operations string[]?

---@class tributary.Round
---@field rank integer
---@field session_token string?
---@field driver tributary.Driver?
---@field view tributary.View? once it has been read
---@field base tributary.Version?
---@field tip tributary.Version? the base with every change so far
---@field closed boolean? it takes no more changes
---@field stored tributary.View?
---@field failure tributary.Failure? of its read or write, for all to share

---@class tributary.Update
---@field state_type tributary.StateType
---@field backups tributary.Backups
---@field flights tributary.SingleFlight by entity id
---@field gathering table<string, tributary.Round> by entity id: the round whose read has not begun
---@field entity tributary.Entity
---@field entity_id string
---@field call tributary.Call
---@field fn function
---@field options table
---@field alone boolean? it shares no round

local REDO = {}
local rounds = 0

---@param update tributary.Update
---@return any key that of its queue and its round
local function key_of(update)
  return update.alone and update or update.entity_id
end

---@param update tributary.Update
---@return tributary.View? view, tributary.Failure? failure
local function read_record(update)
  local call, state_type, entity, options =
    update.call, update.state_type, update.entity, update.options
  if options.if_match then
    return change.read_matching(call, state_type, entity, options.if_match, options.operation_id)
  end
  return change.read_to_change(call, state_type, entity, options.session_token)
end

---Joins a round whose read has not begun, so that no caller sees a state from before its call.
---@param update tributary.Update
---@return tributary.Round? round, tributary.Failure? failure
local function read(update)
  local key, gathering, token = key_of(update), update.gathering, update.options.session_token
  local round, driver = gathering[key], update.call:find_driver()
  if not round or round.session_token ~= token or round.driver ~= driver then
    rounds = rounds + 1
    round = { rank = 2 * rounds, session_token = token, driver = driver }
    gathering[key] = round
  end
  local failure = update.flights:run(key, update.call, function()
    return not round.view and not round.failure
  end, function()
    gathering[key] = gathering[key] ~= round and gathering[key] or nil
    local view, failure = read_record(update)
    round.view, round.failure = view, not update.call:is_over() and failure or nil
    round.base = view and { state = view.state, operations = (view.header or {}).operations }
    round.tip = round.base
    return failure
  end, round.rank) or not round.view and round.failure
  return not failure and round or nil, failure or nil
end

---The caller with the most time left writes, so that one short timeout does not end it for all.
---@param update tributary.Update
---@param round tributary.Round
---@return tributary.Failure? failure that is this caller's alone
local function write(update, round)
  local call, state_type = update.call, update.state_type
  return update.flights:run(key_of(update), call, function()
    return not round.closed
  end, function()
    local tip = round.tip --[[@as tributary.Version]]
    round.closed = true
    round.failure = failures.new("outcome_unknown", "the write that it shared got no verdict")
    local stored, failure =
      change.write(call, state_type, update.entity, round.view, tip.state, tip.operations)
    round.stored, round.failure = stored, failure
    if round.stored then
      update.backups:keep(call, update.entity, round.stored)
    elseif call:is_over() and round.failure.code ~= "outcome_unknown" then
      local own = round.failure
      round.failure = nil
      return own
    end
  end, round.rank + 1 + 1 / (2 + call:remaining()))
end

---@param update tributary.Update
---@param draft tributary.Version
---@return { state: any, draft: tributary.Version }|false|nil decision
---@return any refusal a failure, or the words with which it declined
local function decide(update, draft)
  local state_type, id = update.state_type, update.options.operation_id
  local state, failure = state_type:open(update.entity.key, draft.state, update.options.default)
  if failure then
    return nil, failure
  elseif id and tables.find(draft.operations, id) then
    return { state = state, draft = draft }
  end

  state, failure = etag_retry.decision(state, update.fn(state))
  if not state then
    return state, failure
  end
  local stored, refusal = state_type:encode(state)
  if not stored then
    return nil, refusal
  end
  local operations = id and headers.remember(draft.operations, { id }, state_type.operation_ids)
  return {
    state = state,
    draft = {
      state = StateType.replacing(stored, draft.state),
      operations = operations or draft.operations,
    },
  }
end

---@param update tributary.Update
---@param state any
---@param view tributary.View
---@param is_stored boolean
---@return tributary.Record
local function record_of(update, state, view, is_stored)
  local record = {
    entity_id = update.entity_id,
    state = state,
    etag = is_stored and view.etag or Entity.SUPERSEDED,
  }
  return change.remember(record, view)
end

---@param update tributary.Update
---@return any result, any refusal a record, a lost race for etag_retry.run, or REDO for a round that was called off
local function attempt(update)
  local round, unread = read(update)
  if not round then
    return nil, unread
  elseif round.closed then
    return REDO
  end

  local draft = round.tip --[[@as tributary.Version]]
  local decision, refusal = decide(update, draft)
  local is_new = decision and decision.draft ~= draft
  if is_new and (round.closed or round.tip ~= draft) then
    return etag_retry.written(nil, failures.new("precondition_failed", "another update came first"))
  elseif decision and is_new then
    round.tip = decision.draft
  end

  -- Even a refusal waits for the changes that it was based on to be stored.
  if is_new or draft ~= round.base then
    local own = write(update, round)
    if own and not (round.stored or round.failure) then
      round.closed = round.closed or is_new -- the others must not store this change
      return nil, own
    elseif not round.stored then
      local failure = round.failure
      if failure and is_new and failure.code == "too_large" and not update.alone then
        update.alone = true -- it may be another's change that does not fit
        return REDO
      elseif not failure or (not is_new and not etag_retry.lost_race(failure)) then
        return REDO
      elseif (update.options.if_match or "*") ~= "*" and etag_retry.lost_race(failure) then
        return REDO -- the next read tells a stale etag from a repeated operation
      end
      return etag_retry.written(nil, failure)
    end
  end
  if not decision then
    return decision, refusal
  end
  local view = decision.draft == round.base and round.view or round.stored --[[@as tributary.View]]
  return record_of(
    update,
    decision.state,
    view,
    (decision.draft.state or {}).bytes == (view.state or {}).bytes
  )
end

---@param update tributary.Update
---@return tributary.Record|false|nil record, any refusal
return function(update)
  return etag_retry.run(update.call, update.options.max_attempts, function()
    while true do
      local result, refusal = attempt(update)
      if result ~= REDO then
        return result, refusal
      elseif update.call:is_over() then
        return nil, update.call:ending("behind other updates")
      end
    end
  end)
end
