-- One stored record, bare or framed, on any provider. Every write is guarded by the etag of a view,
-- and a frame's write finds out for itself whether it was applied.
local Backoff = require("tributary.driver.backoff")
local core = require("tributary.core")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local room = require("tributary.record.room")
local tables = require("tributary.support.tables")

---A state as it is stored, with all that is needed to open it: current, pending or backed up.
---@class tributary.Stored
---@field bytes string
---@field encoding integer
---@field schema integer
---@field compatible integer[]? the schemas whose migrations an earlier program can do without
---@field indexed tributary.Indexed?

---What a record held when it was read or written. A view is never changed.
---@class tributary.View
---@field etag string? nil if there is no record
---@field modified_at integer? if it was read
---@field content_type string? if it was read
---@field header tributary.Header? nil if it is bare
---@field state tributary.Stored?
---@field pending tributary.Stored?
---@field damage tributary.Failure? if it could not be read, and is only to be replaced
---@field later tributary.View? what was there when a write was read back, if it had been followed

---One write, which can be sent again until its outcome is known.
---@class tributary.Write
---@field view tributary.View what it stores
---@field envelope tributary.Envelope
---@field if_match string?
---@field overwrite boolean?
---@field is_version boolean? of a history, which nobody consumes
---@field unanswered integer how many times it may have been applied
---@field refused_at number? when a copy of it was first refused

---@class tributary.Entity
---@field store tributary.Store
---@field key tributary.SnapshotKey
---@field private content_type string? of a bare payload
local Entity = {}
Entity.__index = Entity

local FRAME_TYPE = "application/vnd.tributary.frame"
Entity.FRAME_TYPE = FRAME_TYPE

---The etag of a record that is no longer what is stored. No provider gives it out.
Entity.SUPERSEDED = '"superseded"'

-- How a resend is refused when the record has changed.
local ECHOES = { conflict = true, precondition_failed = true, not_found = true }
-- A record that stays older than a refused write for this long has gone back in time.
local LAG_AFTER_REFUSAL_SECONDS = 1

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param content_type string?
---@return tributary.Entity
function Entity.new(store, key, content_type)
  return setmetatable({ store = store, key = key, content_type = content_type }, Entity)
end

---@return string
function Entity:name()
  return tostring(self.key.stream)
end

---The state of another entity on the same store.
---@param name string its stream key
---@return tributary.Entity? entity, tributary.Failure? failure
function Entity:named(name)
  local stream = core.parse_stream_key(name)
  if not stream then
    return nil,
      failures.new("corrupt", ("the header of %s names no stream key"):format(self:name()))
  end
  return (Entity.new(self.store, stream:at(0)))
end

---A custom provider may not keep content types, and a custom serializer may start with any bytes.
---@param key tributary.SnapshotKey for a failure's message
---@param envelope tributary.Envelope
---@return tributary.View? view, tributary.Failure? failure
function Entity.view_of(key, envelope)
  local content_type, data = envelope.data_content_type or "", envelope.data
  local view =
    { etag = envelope.etag, modified_at = envelope.modified_at, content_type = content_type }
  if content_type ~= FRAME_TYPE and not (content_type == "" and core.frame.is_one(data)) then
    view.state = { bytes = data, encoding = core.frame.PLAIN, schema = 1 }
    return view
  end
  local frame, _, failure = core.frame.read(data)
  local header = frame and headers.parse(frame.header)
  if not frame or not header or (header.pending ~= nil) ~= (frame.pending ~= nil) then
    local damage = failure and failures.text(failure) or "its header is damaged"
    return nil,
      failures.new(failure and failure.code or "corrupt", tostring(key) .. ": " .. damage, failure)
  end
  view.header, view.state, view.pending =
    header, headers.describe(frame.state, header), headers.describe(frame.pending, header.pending)
  return view
end

---@param call tributary.Call
---@param terms? { session_token?: string, if_none_match?: string, to_replace?: boolean } with `to_replace`, a damaged record gives a view too
---@return tributary.View|false|nil view false while `if_none_match` is its etag
---@return tributary.Failure? failure
function Entity:read(call, terms)
  local known = terms and terms.if_none_match
  local options =
    call:inner_options({ session_token = terms and terms.session_token, if_none_match = known })
  local envelope, failure = failures.outcome(self.store:read(self.key, options))
  local view
  if not failure and known and (envelope == false or (envelope and envelope.etag == known)) then
    return false
  elseif envelope then
    view, failure = Entity.view_of(self.key, envelope)
  end
  if failure and failure.code == "corrupt" and terms and terms.to_replace then
    return { etag = envelope and envelope.etag or "*", damage = failure }
  end
  return not failure and (view or {}) or nil, failure
end

---Raises now, while nothing has been done, if this provider would have to wait where `call` cannot.
---Only the provider knows that, so it is asked for a read.
---@param call tributary.Call
function Entity:require_driver(call)
  if not call:find_driver() then
    self:read(call)
  end
end

---@param old tributary.View
---@param new tributary.View without an etag; without a header, it is stored bare
---@return tributary.Write? write, tributary.Failure? failure
function Entity:prepare(old, new)
  local view = { state = new.state, pending = new.pending }
  local data = not new.header and new.state.bytes
  if new.header then
    assert(
      not new.header.pending == not new.pending,
      "a frame must have both halves of a pending state"
    )
    local header = headers.for_states(new.header, new.state, new.pending)
    view.header = headers.count_write(header, core.random_id(), old.etag ~= nil)
    data = core.frame.write(assert(core.json.encode(view.header)), new.state, new.pending)
    local failure = room.check(self, old, view, #data)
    if failure then
      return nil, failure
    end
  end
  return {
    view = view,
    envelope = {
      key = self.key,
      data = data,
      data_content_type = new.header and FRAME_TYPE or self.content_type,
      reducer_hash = self.key.stream.reducers_hash,
      data_size_bytes = #data,
    },
    if_match = old.etag,
    unanswered = 0,
  }
end

---@private
---@param call tributary.Call
---@param write tributary.Write
---@return tributary.View? view, tributary.Failure? failure
function Entity:put(call, write)
  local options = call:inner_options({ if_match = write.if_match, resend = call.resend })
  options.if_absent = not write.if_match and not write.overwrite or nil
  -- Someone may have consumed and deleted the first copy of a new state.
  if options.if_absent and write.view.state and not write.is_version then
    options.resend = false
  end
  local etag, failure = failures.outcome(self.store:write(self.key, write.envelope, options))
  if failure then
    return nil, failure
  elseif type(etag) ~= "string" and not write.is_version then
    failures.raise(
      "invalid_operation",
      "a provider that supports conditions must return the new etag from write"
    )
  end
  return headers.with(write.view, { etag = etag })
end

---@private
---@param call tributary.Call
---@param write tributary.Write one that has just been refused
---@return tributary.View? view, tributary.Failure? failure neither, if it cannot tell yet
function Entity:read_back(call, write)
  write.refused_at = write.refused_at or core.now()
  local may_lag, found, unread =
    core.now() - write.refused_at < LAG_AFTER_REFUSAL_SECONDS, self:read(call)
  local fate = unread and unread.code == "corrupt" and "unknown"
    or found and found.etag == write.if_match and "stale"
    or found and headers.fate(found.header, write.view.header --[[@as table]])
  if not fate or (fate == "stale" and may_lag) then
    return nil
  elseif found and fate == "applied" and found.header.writes == write.view.header.writes then
    return found
  elseif fate == "applied" then
    return headers.with(write.view, { etag = Entity.SUPERSEDED, later = found })
  elseif not write.if_match and fate ~= "stale" then
    return nil, failures.new("conflict", "it already exists", { reason = "exists" })
  elseif fate == "refused" then
    return nil, failures.new("precondition_failed", "the etag is stale: another writer came first")
  end
  return nil,
    failures.new(
      "outcome_unknown",
      "the write may have been applied: its reply was lost, and the record has since been deleted, replaced or written many times",
      { reason = "overtaken" }
    )
end

---After a lost reply, a frame is sent again until it is answered, and is then read back. Afterwards
---`write.unanswered` is 0, unless sending it later could still tell more.
---@param call tributary.Call
---@param write tributary.Write
---@return tributary.View? view, tributary.Failure? failure
function Entity:send(call, write)
  local view, failure
  for _ in Backoff.WRITES:attempts(call) do
    write.unanswered = write.unanswered + 1
    view, failure = self:put(call, write)
    if not failure or not write.view.header then
      write.unanswered = 0
      return view, failure
    elseif failure.code ~= "outcome_unknown" then
      write.unanswered = write.unanswered - 1
      if write.unanswered == 0 then
        return nil, failure
      end
    end

    local was_refused = etag_retry.lost_race(failure)
      or ECHOES[failure.code == "outcome_unknown" and failure.reason]
    if was_refused then
      local found, verdict = self:read_back(call, write)
      if found or verdict then
        write.unanswered = 0
        return found, verdict
      end
    end
    if call.resend == false or not (was_refused or failures.is_transient(failure)) then
      break
    end
  end
  return nil, failures.unknown(failure --[[@as tributary.Failure]])
end

---@param call tributary.Call
---@param old tributary.View
---@param new tributary.View
---@return tributary.View? view, tributary.Failure? failure
function Entity:write(call, old, new)
  local write, failure = self:prepare(old, new)
  if not write then
    return nil, failure
  end
  return self:send(call, write)
end

---Writes a version that nobody consumes, so that its create can be sent again.
---@param call tributary.Call
---@param new tributary.View
---@param overwrite boolean?
---@return tributary.View? view, tributary.Failure? failure
function Entity:create_version(call, new, overwrite)
  local write, failure = self:prepare({}, new)
  if not write then
    return nil, failure
  end
  write.overwrite, write.is_version = overwrite, true
  return self:send(call, write)
end

---Reads the record; where there is none, it makes a frame without a state. Unlike a create with a
---state, that can be sent any number of times, and it proves that there was no record.
---@param call tributary.Call
---@param believed_absent? boolean it need not be read first
---@return tributary.View? view, tributary.Failure? failure
function Entity:open(call, believed_absent)
  return etag_retry.run(call, math.huge, function(attempt)
    local view, failure = {}, nil ---@type tributary.View|false|nil, tributary.Failure?
    if attempt > 1 or not believed_absent then
      view, failure = self:read(call)
    end
    if not view or view.etag then
      return view, failure
    end
    view, failure = self:write(call, view, { header = {} })
    return etag_retry.written(view and (view.later or view), failures.not_applied(failure))
  end)
end

---@param earlier tributary.View
---@param later tributary.View
---@return boolean
local function has_holder_written(earlier, later)
  local before, after = earlier.header or {}, later.header or {}
  return after.lease ~= nil
    and after.writes > (before.writes or 0)
    and (
      (earlier.state or {}).bytes ~= (later.state or {}).bytes
      or not tables.equal(before.operations, after.operations)
    )
end

---Writes what `fn` makes of the record, again until no other writer comes between. It is also
---asked again after a write whose outcome cannot be told, and then gets that failure too.
---@param call tributary.Call
---@param fn fun(view: tributary.View, unknown: tributary.Failure?): tributary.View?, tributary.Failure? nil to write nothing
---@param view? tributary.View to start from
---@return tributary.View? view, tributary.Failure? failure
function Entity:change(call, fn, view)
  local unknown, last, races = nil, nil, 0
  local function attempt()
    -- Behind a loop's other calls, each read of a busy record would be stale before the write left.
    local own = races >= 2 and call:as_upkeep() or call
    local old, new, failure = races == 0 and view or nil, nil, nil
    if not old or not old.etag then
      old, failure = self:open(own, old ~= nil)
    end
    if old then
      new, failure = fn(old, unknown)
    end
    if failure or not old or not new then
      return not failure and old or nil, failure
    end
    new, failure = self:write(own, old, new --[[@as tributary.View]])
    if failure and failure.reason == "overtaken" then
      unknown, failure = failure, failures.new("precondition_failed", "the record has moved on")
    end
    local is_holder_busy = last and has_holder_written(last, old)
    last, races = old, races + 1
    if is_holder_busy and etag_retry.lost_race(failure) and not call:is_over() then
      return attempt() -- a back-off would miss the gap that the holder leaves
    end
    return etag_retry.written(new and (new.later or new), failure)
  end
  local changed, ending = etag_retry.run(call, math.huge, attempt)
  return changed, ending and unknown and failures.unknown(ending) or ending
end

---@param call tributary.Call
---@param etag string?
---@return integer? removed, tributary.Failure? failure
function Entity:delete(call, etag)
  return failures.outcome(self.store:delete(self.key, call:inner_options({ if_match = etag })))
end

---Removes a frame that holds nothing, such as one that was only made to prove that there was none. If that
---fails, it stays and does no harm.
---@param call tributary.Call
---@param view tributary.View
function Entity:delete_if_empty(call, view)
  local header = not view.state and view.header
  if header and not (header.lease or header.mail or header.received or header.pending) then
    self:delete(call, view.etag)
  end
end

---A view with these changes to its header. A bare record becomes a frame.
---@param view tributary.View
---@param changes table
---@return tributary.View
function Entity.revise(view, changes)
  return { header = headers.with(view.header, changes), state = view.state, pending = view.pending }
end

return Entity
