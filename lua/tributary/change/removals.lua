-- Removing records. A state's transactions are settled first, since its mark may be all that shows the
-- other half of a trade to have happened.
local acquire = require("tributary.lease.acquire")
local Backups = require("tributary.record.backups")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local newcomer = require("tributary.lease.newcomer")
local notices = require("tributary.record.notices")
local CopyLog = require("tributary.change.copy_log")
local recovery = require("tributary.record.recovery")
local saves = require("tributary.change.saves")
local server_record = require("tributary.record.server_record")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

local removals = {}

local JSON_TYPES = { ["application/json"] = true, ["System.Text.Json"] = true }
local PROBES = 3
local LONGEST_TURN_SECONDS = 3

---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param etag string
---@return boolean
local function is_in_use(call, entity, view, etag)
  local claim = view.header and view.header.lease
  if view.etag ~= etag or not claim then
    return view.etag ~= etag
  end
  local stamp = server_record.stamp_of(call, entity, claim)
  return not stamp or not newcomer.looks_abandoned(claim, os.time(), stamp)
end

---A transaction that loses its ref is aborted, which can cost a player a lease. So a brief hold is waited
---for, but not for long, since a delete must always be possible.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@return tributary.View
local function await_turn(call, entity, view)
  if not (view.header and view.header.lease and view.header.lease.brief) then
    return view
  end
  local wait = call:within(math.min(call:remaining() / 2, LONGEST_TURN_SECONDS))
  return acquire.clear(wait, StateType.any(entity.store, true), entity, view) or view
end

---Settling may read the record again, and must not bring in a state that the caller has not seen.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param if_match string?
---@return tributary.View? view, tributary.Failure? failure
local function settle(call, entity, view, if_match)
  if if_match and if_match ~= "*" and view.etag ~= if_match then
    return nil, saves.stale_etag()
  end
  local settled, failure = recovery.settle_all(call, entity, view)
  if not (settled and if_match) then
    return settled, failure
  elseif if_match == "*" and settled.state then
    return settled
  elseif if_match ~= "*" and (settled.state or {}).bytes == (view.state or {}).bytes then
    return settled
  end
  return nil, saves.stale_etag()
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param if_match string?
---@return tributary.View? view, tributary.Failure? failure
local function read(call, entity, if_match)
  if if_match then
    return saves.read_expecting(call, entity, if_match)
  end
  local view, failure = entity:read(call)
  return view or nil, failure
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param terms { framed?: boolean, if_match?: string, if_idle?: string, dry_run?: boolean } `if_idle` spares one that is held, or has another etag
---@return integer|false|nil removed 1 if it had a state; false if it was spared
---@return tributary.Failure? failure
function removals.delete(call, entity, terms)
  local removed, etag = 0, terms.if_idle
  local if_match = terms.if_match ~= "*" and terms.if_match or nil
  return etag_retry.run(call, math.huge, function(attempt)
    local view, failure = read(call, entity, terms.if_match)
    if view and terms.if_match and not view.etag then
      return nil, saves.stale_etag()
    elseif view and etag and is_in_use(call, entity, view, etag) then
      return false
    elseif terms.dry_run then
      return 1, failure and not recovery.is_unreadable(failure) and failure or nil
    elseif failure and recovery.is_unreadable(failure) then
      return entity:delete(call, etag or if_match)
    elseif view and not view.etag and not terms.framed and attempt <= PROBES then
      -- A read can be stale, so it cannot prove that a record is absent. A delete under an etag that no
      -- record has can, and unlike an empty frame it leaves nothing in a store that .NET reads.
      local count, refusal = entity:delete(call, Entity.SUPERSEDED)
      return etag_retry.written(count, failures.not_applied(refusal))
    elseif view and not view.etag then
      view, failure = entity:open(call, true)
    end
    if view and attempt == 1 then
      view = await_turn(call, entity, view)
    end
    if view then
      view, failure = settle(call, entity, view, terms.if_match)
    end
    if not view then
      return nil, failure
    end
    local count, refusal = entity:delete(call, view.etag)
    if view.header and not etag_retry.lost_race(refusal) then
      notices.leave(
        call,
        entity,
        view.header.lease,
        { writes = view.header.writes + 1, is_urgent = true }
      )
    end
    if terms.if_match and count == 0 then
      return nil, saves.stale_etag()
    end
    removed = view.state and count ~= 0 and 1 or removed
    if refusal and refusal.code == "outcome_unknown" and refusal.reason == "not_found" then
      return removed
    end
    return etag_retry.written(count and removed, refusal)
  end)
end

---Removes a whole stream.
---@param call tributary.Call
---@param store tributary.Store
---@param stream tributary.StreamKey
---@param on_corrupt function? for a document without a valid key
---@return integer? removed, tributary.Failure? failure
function removals.erase(call, store, stream, on_corrupt)
  local function options()
    return call:renew():inner_options({ on_corrupt = on_corrupt })
  end
  local versions, removed, failure = nil, 0, nil ---@type integer[]?, any, tributary.Failure?
  if store.versions then
    versions, failure = failures.outcome(store:versions(stream, options()))
  end
  if not failure and not Backups.owner_of(stream) and (not versions or (versions[1] or 0) == 0) then
    removed, failure = removals.delete(call:renew(), Entity.new(store, stream:at(0)), {})
    removed = removed and math.max(removed, versions and versions[1] and 1 or 0) or nil -- also without a state
    if versions and not versions[2] then
      return removed, failure -- a state that is there again was made after the delete
    end
  end
  local others
  if not failure then
    others, failure = failures.outcome(store:delete_all(stream, options()))
  end
  return not failure and removed + (tonumber(others) or 0) or nil, failure
end

---@param call tributary.Call
---@param entity tributary.Entity
---@return tributary.Failure? damage or the failure of its read
local function find_damage(call, entity)
  local view, failure = entity:read(call)
  local bytes
  if view and view.state then
    bytes, failure = StateType.expand(entity.key, view.state)
  end
  if view and bytes and not view.header and JSON_TYPES[view.content_type] then
    local _, problem = core.json.decode(bytes, { numbers = "nearest" })
    return problem and failures.new("corrupt", tostring(entity.key) .. " is not JSON: " .. problem)
  end
  return failure
end

---Removes a server record whose stamp has grown old. A server that was only frozen makes it anew.
---@param call tributary.Call
---@param entity tributary.Entity
---@param dry_run boolean?
---@return integer[]? versions, tributary.Failure? failure
local function prune_server(call, entity, dry_run)
  local view, failure = entity:read(call, { to_replace = true })
  local record = view and server_record.decode(view)
  if
    not view
    or not view.etag
    or record and not newcomer.looks_abandoned(record --[[@as tributary.Claim]], os.time())
  then
    return view and {} or nil, failure
  elseif not dry_run then
    failure = select(2, entity:delete(call, view.etag))
  end
  if etag_retry.lost_race(failure) then
    return {}
  end
  return not failure and { 0 } or nil, failure
end

---As `store:prune`. It leaves backups to their own `keep`, a copy's log to that copy, and a stream whose
---highest version is damaged to its operator, who will need an earlier one.
---@param call tributary.Call
---@param store tributary.Store
---@param highest tributary.SnapshotKey
---@param moduli integer[]
---@param options table those of `store:prune`
---@return integer[]? versions that it removed, or with `dry_run` would
---@return tributary.Failure? failure
function removals.prune(call, store, highest, moduli, options)
  if Backups.owner_of(highest.stream) or CopyLog.is_one(highest.stream) then
    return {}
  elseif server_record.is_one(highest.stream) then
    return prune_server(call, Entity.new(store, highest), options.dry_run)
  end
  local listing = call:inner_options(tables.merge(options, { dry_run = true }))
  local doomed, failure = failures.outcome(store:prune(highest.stream, moduli, listing))
  if not doomed or not doomed[1] then
    return doomed, failure
  end
  failure = find_damage(call:renew(), Entity.new(store, highest))
  local first = doomed[1] == 0 and Entity.new(store, highest.stream:at(0)):read(call:renew())
  if first and first.header and first.header.writes > 1 then -- a version is written only once
    failure =
      failures.new("conflict", "its version 0 is a game's state, and the higher ones are not")
  end
  if failure then
    return nil,
      failures.new(failure.code, "it was left alone, since " .. failures.text(failure), failure)
  elseif not options.dry_run then
    local _
    _, failure = failures.outcome(
      store:prune(highest.stream, moduli, call:renew():inner_options(tables.merge(options)))
    )
  end
  return not failure and doomed or nil, failure
end

return removals
