-- One stored record, bare or framed, on any provider. Every write is guarded by the etag of a view,
-- and a frame's write finds out for itself whether it was applied.
local core = require("tributary.core")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")

---What a record held when it was read or written. A view is never changed.
---@class tributary.View
---@field etag string? nil if there is no record
---@field modified_at integer? if it was read
---@field header tributary.Header? nil if it is bare
---@field state tributary.Part?
---@field pending tributary.Part?
---@field later tributary.View? what was there when a write was read back, if it had been followed

---One write, which can be sent again until its outcome is known.
---@class tributary.Write
---@field view tributary.View what it stores
---@field envelope tributary.Envelope
---@field if_match string?
---@field overwrite boolean?
---@field is_version boolean? of a history, which nobody consumes
---@field on_landed function? for whoever keeps it
---@field unanswered integer how many times it may have been applied

---@class tributary.Entity
---@field store tributary.Store
---@field key tributary.SnapshotKey
---@field may_land boolean? its last `write` got no answer, and could still be applied
---@field private content_type string? of a bare payload
local Entity = {}
Entity.__index = Entity

local FRAME_TYPE = "application/vnd.tributary.frame"
Entity.FRAME_TYPE = FRAME_TYPE

---The etag of a record that is no longer what is stored. No provider gives it out.
Entity.SUPERSEDED = '"superseded"'

-- How a resend is refused when the record has changed.
local ECHOES = { conflict = true, precondition_failed = true, not_found = true }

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
---@return tributary.Entity? entity, string? message, tributary.Failure? failure
function Entity:named(name)
  local stream = core.parse_stream_key(name)
  if not stream then
    return failures.new("corrupt", ("the header of %s names no stream key"):format(self:name()))
  end
  return (Entity.new(self.store, stream:at(0)))
end

---A custom provider may not keep content types, and a custom serializer may start with any bytes.
---@param envelope tributary.Envelope
---@return tributary.View? view, string? message, tributary.Failure? failure
function Entity:view_of(envelope)
  local content_type, data = envelope.data_content_type or "", envelope.data
  if content_type ~= FRAME_TYPE and not (content_type == "" and core.frame.is_one(data)) then
    return {
      etag = envelope.etag,
      modified_at = envelope.modified_at,
      state = { bytes = data, encoding = core.frame.PLAIN },
    }
  end
  local frame, _, failure = core.frame.read(data)
  local header = frame and headers.parse(frame.header)
  if not frame or not header or (header.pending ~= nil) ~= (frame.pending ~= nil) then
    return failures.new(
      failure and failure.code or "corrupt",
      ("%s: %s"):format(
        tostring(self.key),
        failure and failures.text(failure) or "its header is damaged"
      ),
      failure
    )
  end
  return {
    etag = envelope.etag,
    modified_at = envelope.modified_at,
    header = header,
    state = frame.state,
    pending = frame.pending,
  }
end

---@param call tributary.Call
---@param terms? { session_token?: string, if_none_match?: string }
---@return tributary.View|false|nil view false while `if_none_match` is its etag
---@return string? message, tributary.Failure? failure
function Entity:read(call, terms)
  local known = terms and terms.if_none_match
  local options =
    call:inner_options({ session_token = terms and terms.session_token, if_none_match = known })
  local envelope, message, failure = failures.outcome(self.store:read(self.key, options))
  if failure then
    return nil, message, failure
  elseif known and (envelope == false or (envelope and envelope.etag == known)) then
    return false
  elseif not envelope then
    return {}
  end
  return self:view_of(envelope)
end

---@param old tributary.View
---@param new tributary.View without an etag; without a header, it is stored bare
---@return tributary.Write
function Entity:prepare(old, new)
  local header = new.header and headers.count_write(new.header, core.random_id(), old.etag ~= nil)
  local data = header and core.frame.write(assert(core.json.encode(header)), new.state, new.pending)
    or new.state.bytes
  return {
    view = { header = header, state = new.state, pending = new.pending },
    envelope = {
      key = self.key,
      data = data,
      data_content_type = header and FRAME_TYPE or self.content_type,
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
---@return tributary.View? view, string? message, tributary.Failure? failure
function Entity:put(call, write)
  local options = call:inner_options({ if_match = write.if_match, resend = call.resend })
  options.if_absent = not write.if_match and not write.overwrite or nil
  -- Someone may have consumed and deleted the first copy of a new state.
  if options.if_absent and write.view.state and not write.is_version then
    options.resend = false
  end
  local etag, message, failure =
    failures.outcome(self.store:write(self.key, write.envelope, options))
  if failure then
    return nil, message, failure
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
---@param write tributary.Write
---@return tributary.View? view, string? message, tributary.Failure? failure neither, if it cannot tell yet
function Entity:read_back(call, write)
  local found = self:read(call)
  local fate = found
    and found.etag ~= write.if_match
    and headers.fate(found.header, write.view.header --[[@as table]])
  if not found or not fate or fate == "stale" then
    return nil
  elseif fate == "applied" and found.header.writes == write.view.header.writes then
    return found
  elseif fate == "applied" then
    return headers.with(write.view, { etag = Entity.SUPERSEDED, later = found })
  elseif not write.if_match then
    return failures.new("conflict", "it already exists", { reason = "exists" })
  elseif fate == "refused" then
    return failures.new("precondition_failed", "the etag is stale: another writer came first")
  end
  return failures.new(
    "outcome_unknown",
    "the write may have been applied: its reply was lost, and the record has since been deleted or written many times",
    { reason = "overtaken" }
  )
end

---After a lost reply, a frame is sent again until it is answered, and is then read back. Afterwards
---`write.unanswered` is 0, unless sending it later could still tell more.
---@param call tributary.Call
---@param write tributary.Write
---@return tributary.View? view, string? message, tributary.Failure? failure
function Entity:send(call, write)
  for try = 1, math.huge do
    write.unanswered = write.unanswered + 1
    local view, message, failure = self:put(call, write)
    if not failure or not write.view.header then
      write.unanswered = 0
      return view, message, failure
    elseif failure.code ~= "outcome_unknown" then
      write.unanswered = write.unanswered - 1
      if write.unanswered == 0 then
        return nil, message, failure
      end
    end

    local answered = etag_retry.lost_race(failure)
      or ECHOES[failure.code == "outcome_unknown" and failure.reason]
    if answered then
      local found, _, ending = self:read_back(call, write)
      if found or ending then
        write.unanswered = 0
        return found, ending and ending.message, ending
      end
    end
    if
      call:is_over()
      or call.resend == false
      or not (answered or failures.is_transient(failure))
    then
      return failures.unknown(failure)
    end
    etag_retry.pause(call, try)
  end
end

---@param call tributary.Call
---@param old tributary.View
---@param new tributary.View
---@return tributary.View? view, string? message, tributary.Failure? failure
function Entity:write(call, old, new)
  local write = self:prepare(old, new)
  self.may_land = true -- and stays so if the caller is killed
  local view, message, failure = self:send(call, write)
  self.may_land = write.unanswered > 0
  return view, message, failure
end

---Reads the record; where there is none, it makes a frame without a state. Unlike a create with a
---state, that can be sent any number of times, and it proves that there was no record.
---@param call tributary.Call
---@param believed_absent? boolean it need not be read first
---@return tributary.View? view, string? message, tributary.Failure? failure
function Entity:open(call, believed_absent)
  return etag_retry.run(call, math.huge, function()
    local view, message, failure = {}, nil, nil ---@type tributary.View|false|nil, string?, tributary.Failure?
    if not believed_absent then
      view, message, failure = self:read(call)
    end
    believed_absent = false
    if not view or view.etag then
      return view, message, failure
    end
    view, message, failure = self:write(call, view, { header = {} })
    if failure and failure.code == "outcome_unknown" then
      return failures.not_applied(failure)
    end
    return etag_retry.written(view and (view.later or view), message, failure)
  end)
end

---Writes what `fn` makes of the record, again until no other writer comes between. It is also
---asked again after a write whose outcome cannot be told, and then gets that failure too.
---@param call tributary.Call
---@param fn fun(view: tributary.View, doubt: tributary.Failure?): tributary.View?, string?, tributary.Failure? nil to write nothing
---@param view? tributary.View to start from
---@return tributary.View? view, string? message, tributary.Failure? failure
function Entity:change(call, fn, view)
  local doubt
  local changed, _, ending = etag_retry.run(call, math.huge, function()
    local old, _, failure = view, nil, nil
    if not old or not old.etag then
      old, _, failure = self:open(call, old ~= nil)
    end
    view = nil
    local new
    if old then
      new, _, failure = fn(old, doubt)
    end
    if failure then
      return failures.pass(failure)
    elseif not old or not new then
      return old
    end
    new, _, failure = self:write(call, old, new --[[@as tributary.View]])
    if failure and failure.reason == "overtaken" then
      doubt = failure
      return etag_retry.written(failures.new("precondition_failed", "the record has moved on"))
    end
    return etag_retry.written(new and (new.later or new), failure and failure.message, failure)
  end)
  if not changed then
    return (doubt and failures.unknown or failures.pass)(ending)
  end
  return changed
end

---@param call tributary.Call
---@param etag string?
---@return integer? removed, string? message, tributary.Failure? failure
function Entity:delete(call, etag)
  return failures.outcome(self.store:delete(self.key, call:inner_options({ if_match = etag })))
end

---A view with these changes to its header. A bare record becomes a frame.
---@param view tributary.View
---@param changes table
---@return tributary.View
function Entity.revise(view, changes)
  return { header = headers.with(view.header, changes), state = view.state, pending = view.pending }
end

return Entity
