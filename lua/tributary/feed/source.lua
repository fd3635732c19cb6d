-- What a feed is of: a store, or a type. A source says which keys show, and what their rows are.
local Backups = require("tributary.record.backups")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local follower_record = require("tributary.record.follower_record")
local headers = require("tributary.record.header")
local server_record = require("tributary.record.server_record")
local sizes = require("tributary.store.sizes")

---@class tributary.FeedSource
---@field store tributary.Store
---@field filter tributary.StreamFilter
---@field kind "raw"|"store"|"states"|"snapshots"
---@field subject table what it is of, in any store, as JSON can hold it
---@field query table that, and the kind of store
---@field private state_type tributary.StateType?
local Source = {}
Source.__index = Source

---@param store tributary.Store
---@param filter tributary.StreamFilter
---@param kind string
---@param state_type tributary.StateType?
---@return tributary.FeedSource
local function new(store, filter, kind, state_type)
  local repository = store._repository
  if not repository then
    local text =
      "changes and follow need a built-in provider, or a wrapper that inherits from one, and '%s' is neither"
    failures.raise("invalid_operation", text:format(tostring(store.format)))
  end
  return setmetatable({
    store = store,
    filter = filter,
    kind = kind,
    subject = { kind, filter },
    query = { "changes", repository.format, kind, filter },
    state_type = state_type,
  }, Source)
end

---@param store tributary.Store
---@param filter tributary.StreamFilter
---@param is_raw boolean?
---@return tributary.FeedSource
function Source.of_store(store, filter, is_raw)
  return new(store, filter, is_raw and "raw" or "store")
end

---@param state_type tributary.StateType
---@return tributary.FeedSource
function Source.of_type(state_type)
  local definition = state_type.definition
  local filter = {
    brook_name = definition.brook_name,
    snapshot_storage_name = definition.name,
    reducers_hash = definition.reducers_hash,
  }
  return new(state_type.store, filter, definition.history and "snapshots" or "states", state_type)
end

---@param key tributary.SnapshotKey one that matches the filter
---@return boolean
function Source:shows(key)
  if self.state_type then
    return self.kind == "snapshots" or key.version == 0
  end
  local stream = key.stream
  return not (server_record.is_one(stream) or follower_record.is_one(stream))
    and (self.kind == "raw" or not Backups.owner_of(stream))
end

---Calls a function of the repository. That may renew its call for each request, which must not put off
---the deadline of a caller who waits.
---@param name "feed_spans"|"start_feed"|"read_feed"|"feed_lag"|"latest"
---@param call tributary.Call
---@param ... any
---@return any result, tributary.Failure? failure
function Source:fetch(name, call, ...)
  local repository = self.store._repository -- a rig replaces it
  return failures.outcome(repository[name](repository, call:with({}), ...))
end

---A stored envelope as the store's `read` would give it.
---@param envelope tributary.Envelope
---@return tributary.Envelope? envelope, tributary.Failure? failure
function Source:as_read(envelope)
  local store = self.store
  if not store.decode_change then
    return self.state_type and envelope or sizes.note(envelope) -- a type hands out no envelope
  end
  local decoded, message, failure = store:decode_change(sizes.note(envelope))
  if not decoded then
    return nil, failures.adopt("corrupt", message or "decode_change gave nothing", failure)
  end
  return decoded
end

---@param key tributary.SnapshotKey
---@param view tributary.View a frame
---@return tributary.Envelope
local function envelope_of(key, view)
  local header = headers.for_states(view.header, view.state)
  local data = core.frame.write(assert(core.json.encode(header)), view.state)
  return sizes.note({
    key = key,
    data = data,
    data_content_type = view.content_type,
    data_size_bytes = #data,
    reducer_hash = key.stream.reducers_hash,
    etag = view.etag,
    modified_at = view.modified_at,
  })
end

---@param key tributary.SnapshotKey
---@param view tributary.View with a state, and no pending one
---@param sequence integer
---@param envelope tributary.Envelope? if that is what the view was made of
---@return table? row, tributary.Failure? failure
function Source:row(key, view, sequence, envelope)
  if not self.state_type then
    envelope = envelope or envelope_of(key, view)
    envelope.sequence = sequence
    return envelope
  end
  local returned, state, failure = pcall(self.state_type.decode, self.state_type, key, view.state)
  if not returned then
    local text = ("a migration of %s raised: %s"):format(tostring(key), tostring(state))
    return nil, failures.new("invalid_operation", text)
  elseif failure then
    return nil, failure
  end
  local row = {
    entity_id = key.stream.entity_id,
    state = state,
    etag = view.etag,
    modified_at = view.modified_at,
    sequence = sequence,
  }
  if self.kind == "snapshots" then
    row.version = key.version
    self.state_type:note_loaded(state, view.state)
  end
  return row
end

return Source
