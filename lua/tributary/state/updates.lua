-- Updates of one entity in one process, in rounds that share a read and a write.
--
-- Callers line up twice in a round: to read, and to write. The first in line does it for all. In
-- between, each runs its own function on its own copy of the round's latest state. It is in no line
-- then, so a function that yields holds nobody up, and at worst loses a race.
local etag_retry = require("tributary.driver.etag_retry")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local Line = require("tributary.driver.line")
local records = require("tributary.state.records")
local tables = require("tributary.support.tables")

---@class tributary.Draft
---@field state tributary.Part?
---@field schema integer?
---@field operations string[]?

---@class tributary.Round
---@field rank integer
---@field session_token string?
---@field view tributary.View? once it has been read
---@field base tributary.Draft?
---@field tip tributary.Draft? the base with every change so far
---@field closed boolean? it takes no more changes
---@field stored tributary.View?
---@field failure tributary.Failure? of its read or write, for all to share

---@class tributary.Update
---@field state_type tributary.StateType
---@field backups tributary.Backups
---@field entity tributary.Entity
---@field entity_id string
---@field call tributary.Call
---@field fn function
---@field options table
---@field alone boolean?

local REDO = {}
local rounds = 0

---@param update tributary.Update
---@return tributary.Line
local function line_of(update)
  return Line.of(update.alone and {} or update.state_type.lines, update.entity_id, update.call)
end

---Joins a round whose read has not begun, so that no caller sees a state from before its call.
---@param update tributary.Update
---@return tributary.Round? round, string? message, tributary.Failure? failure
local function read(update)
  local line, token = line_of(update), update.options.session_token
  local round = line.gathering
  if not round or round.session_token ~= token then
    rounds = rounds + 1
    round = { rank = 2 * rounds, session_token = token }
    line.gathering = round
  end
  local function is_needed()
    return not round.view and not round.failure
  end
  local function act()
    line.gathering = line.gathering ~= round and line.gathering or nil
    local view, _, failure =
      records.read_to_change(update.call, update.state_type, update.entity, token)
    local header = view and view.header or {}
    round.view, round.failure = view, not update.call:is_over() and failure or nil
    round.base = view
      and { state = view.state, schema = header.schema, operations = header.operations }
    round.tip = round.base
    return failure
  end
  local failure = line:turn(update.call, round.rank, is_needed, act)
    or not round.view and round.failure
  if failure then
    return failures.pass(failure)
  end
  return round
end

---The caller with the most time left writes, so that one short timeout does not end it for all.
---@param update tributary.Update
---@param round tributary.Round
---@return tributary.Failure? failure that is this caller's alone
local function write(update, round)
  local call, state_type = update.call, update.state_type
  return line_of(update):turn(call, round.rank + 1 + 1 / (2 + call:remaining()), function()
    return not round.closed
  end, function()
    local tip = round.tip --[[@as tributary.Draft]]
    round.closed = true
    round.failure =
      select(3, failures.new("outcome_unknown", "the write that it shared got no verdict"))
    local stored, _, failure =
      records.write(call, state_type, update.entity, round.view, tip.state, tip.operations)
    round.stored, round.failure = stored, failure
    if round.stored then
      update.backups:keep(call, update.entity, tip.state)
    elseif call:is_over() and round.failure.code ~= "outcome_unknown" then
      local own = round.failure
      round.failure = nil
      return own
    end
  end)
end

---@param update tributary.Update
---@param draft tributary.Draft
---@return { state: any, draft: tributary.Draft }|false|nil change
---@return string? message, tributary.Failure? failure
local function decide(update, draft)
  local state_type, id = update.state_type, update.options.operation_id
  local state, message, failure
  if draft.state then
    state, message, failure = state_type:decode(update.entity.key, draft.state, draft.schema)
  else
    state, message, failure = state_type:default(update.entity_id, update.options.default)
  end
  if failure then
    return nil, message, failure
  elseif id and tables.find(draft.operations, id) then
    return { state = state, draft = draft }
  end

  state, message, failure = etag_retry.decision(update.fn(state))
  if not state then
    return state, message, failure
  end
  local part, _, refusal = state_type:encode(state)
  if not part then
    return failures.pass(refusal)
  end
  local operations = id and headers.remember(draft.operations, { id }, state_type.operation_ids)
  return {
    state = state,
    draft = {
      state = part,
      schema = state_type.schema,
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
  return records.remember(record, view)
end

---@param update tributary.Update
---@return any ... a result, a lost race for etag_retry.run, or REDO for a round that was called off
local function attempt(update)
  local round, _, unread = read(update)
  if not round then
    return failures.pass(unread)
  elseif round.closed then
    return REDO
  end

  local draft = round.tip --[[@as tributary.Draft]]
  local outcome = tables.pack(decide(update, draft))
  local change = outcome[1]
  local is_new = change and change.draft ~= draft
  if is_new and (round.closed or round.tip ~= draft) then
    return etag_retry.written(failures.new("precondition_failed", "another update came first"))
  elseif is_new then
    round.tip = change.draft
  end

  -- Even a refusal waits for the changes that it was based on to be stored.
  if is_new or draft ~= round.base then
    local own = write(update, round)
    if own and not (round.stored or round.failure) then
      round.closed = round.closed or is_new -- the others must not store this change
      return failures.pass(own)
    elseif not round.stored then
      local failure = round.failure
      if failure and is_new and failure.code == "too_large" and not update.alone then
        update.alone = true -- it may be another's change that does not fit
        return REDO
      elseif not failure or (not is_new and not etag_retry.lost_race(failure)) then
        return REDO
      end
      return etag_retry.written(failures.pass(failure))
    end
  end
  if not change then
    return tables.spread(outcome)
  end
  local view = change.draft == round.base and round.view or round.stored --[[@as tributary.View]]
  return record_of(
    update,
    change.state,
    view,
    (change.draft.state or {}).bytes == (view.state or {}).bytes
  )
end

---@param update tributary.Update
---@return tributary.Record|false|nil record, string? message, tributary.Failure? failure
return function(update)
  return etag_retry.run(update.call, update.options.max_attempts, function()
    while true do
      local results = tables.pack(attempt(update))
      if results[1] ~= REDO then
        return tables.spread(results)
      elseif update.call:is_over() then
        return update.call:ending("behind other updates")
      end
    end
  end)
end
