-- The record that a host with `notify` reads in place of each of its entities. Whoever else writes to
-- one of those leaves a notice here. A notice only says "look now": the entity stays the truth, and
-- safety stays with its etag.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local headers = require("tributary.record.header")
local Outbox = require("tributary.record.outbox")
local tables = require("tributary.support.tables")

---@class tributary.ServerRecord
---@field stamp integer
---@field duration number the longest of its leases'
---@field acknowledgements integer how often its server has written it
---@field notices table<string, integer> by stream key, the number of the write to look for
---@field unacknowledged integer? how many writes have added to them
---@field overflowed boolean? notices were left out, so the server looks at everything
---@field silent_for number? a newcomer has waited so long for this server in vain

---@class tributary.Notice
---@field name string
---@field writes integer
---@field is_urgent boolean? a newcomer's, which is never left out
---@field silence { seconds: number, acknowledgements: integer }? the newcomer's verdict

local server_record = { MOST_NOTICES = 256 }

local GAP_EVERY, LONGEST_GAP = 16, 0.6
local BROOK, STORAGE_NAME = "TRIBUTARY.LEASES.SERVER", "TRIBUTARY.LEASES.SERVER.V1"

---@param store tributary.Store
---@param id string
---@return tributary.Entity? entity nil for an id that no server can have
function server_record.entity(store, id)
  local stream = core.stream_key(BROOK, STORAGE_NAME, id, "")
  return stream and Entity.new(store, stream:at(0)) or nil
end

---@param stream tributary.StreamKey
---@return boolean
function server_record.is_one(stream)
  return stream.snapshot_storage_name == STORAGE_NAME
end

---@param view tributary.View
---@return tributary.ServerRecord? record nil if it is absent or damaged
function server_record.decode(view)
  local record = view.header and view.state and core.json.decode(view.state.bytes)
  local is_whole = type(record) == "table"
    and type(record.stamp) == "number"
    and type(record.duration) == "number"
    and type(record.acknowledgements) == "number"
    and type(record.notices) == "table"
    and type(record.unacknowledged or 0) == "number"
    and type(record.silent_for or 0) == "number"
  return is_whole and record or nil
end

---@param view tributary.View
---@param record tributary.ServerRecord
---@return tributary.View
function server_record.encode(view, record)
  local state =
    { bytes = assert(core.json.encode(record)), encoding = core.frame.PLAIN, schema = 1 }
  return { header = headers.with(view.header, {}), state = state }
end

---@param record tributary.ServerRecord it is changed
---@param notices tributary.Notice[]
local function add(record, notices)
  local count = #tables.sorted_keys(record.notices)
  record.unacknowledged = (record.unacknowledged or 0) + 1
  for _, notice in ipairs(notices) do
    local known = tonumber(record.notices[notice.name])
    if known or notice.is_urgent or count < server_record.MOST_NOTICES then
      record.notices[notice.name], count =
        math.max(known or 0, notice.writes), count + (known and 0 or 1)
    else
      record.overflowed = true
    end
    if notice.silence and notice.silence.acknowledgements == record.acknowledgements then
      record.silent_for = math.max(record.silent_for or 0, notice.silence.seconds)
    end
  end
end

---The server's acknowledgement is refused if a notice lands between its read and that write. A steady stream
---could so make a living server look silent. All senders therefore pause before the same writes.
---@param call tributary.Call
---@param record tributary.ServerRecord
local function leave_gap(call, record)
  if (record.unacknowledged or 0) % GAP_EVERY == GAP_EVERY - 1 and call:find_driver() then
    call:sleep(math.min(record.duration / 2, LONGEST_GAP, call:remaining() / 2))
  end
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param notices tributary.Notice[]
---@return tributary.Posted? posted, tributary.Failure? failure
local function post(call, entity, notices)
  local view, failure = entity:read(call, { to_replace = true })
  if view and server_record.decode(view) then
    view, failure = entity:change(call, function(found)
      local record = server_record.decode(found)
      if record then
        leave_gap(call, record)
        add(record, notices)
        return server_record.encode(found, record)
      end
    end, view)
  end
  return view and { view = view, refusals = {} } or nil, failure
end

-- A store belongs to one host, whose notices to one server share a write.
---@type table<tributary.Store, tributary.Outbox>
local outboxes = setmetatable({}, { __mode = "k" })

---Tells a record's holder, if that waits for notices, of a write to it. The record that this gives was
---current after the notice was stored, since that was a guarded write.
---@param call tributary.Call
---@param entity tributary.Entity
---@param claim tributary.Claim? the lease that the record had
---@param notice { writes: integer, is_urgent?: boolean, silence?: table }
---@return tributary.ServerRecord? record nil if there is none
---@return tributary.Failure? failure
function server_record.notify(call, entity, claim, notice)
  local server = claim and claim.server and server_record.entity(entity.store, claim.server)
  if not server then
    return nil
  end
  outboxes[entity.store] = outboxes[entity.store] or Outbox.new(post)
  local view, failure =
    outboxes[entity.store]:send(call, server, tables.merge(notice, { name = entity:name() }))
  return view and server_record.decode(view), failure
end

---The same after a write that has been made, and stands whatever becomes of its notice. A holder's sweep
---finds one that got none.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View? as it was written
function server_record.announce(call, entity, view)
  local header = view and view.header
  if header then
    server_record.notify(call, entity, header.lease, { writes = header.writes })
  end
end

---When a lease last showed life. With `notify`, its server stamps for all of its leases.
---@param call tributary.Call
---@param entity tributary.Entity
---@param claim tributary.Claim
---@return number? stamp, tributary.Failure? failure
function server_record.stamp_of(call, entity, claim)
  local server = claim.server and server_record.entity(entity.store, claim.server)
  local view, failure = {}, nil ---@type any, tributary.Failure?
  if server then
    view, failure = server:read(call, { to_replace = true })
  end
  return view and math.max(claim.stamp, (server_record.decode(view) or claim).stamp) or nil, failure
end

return server_record
