-- The record that a host with `notify` reads in place of each of its entities. Whoever else writes to
-- one of those leaves a notice here. A notice only says "look now": the entity stays the truth, and
-- safety stays with its etag.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local headers = require("tributary.record.header")

---@class tributary.ServerRecord
---@field stamp integer
---@field duration number the longest of its leases'
---@field acknowledgements integer how often its server has written it
---@field notices table<string, integer> by stream key, the number of the write to look for
---@field urgent table<string, integer> the same, from newcomers and deletes
---@field unacknowledged integer? how many writes have added to them
---@field overflowed boolean? notices were left out, so the server looks at everything
---@field silent_for number? a newcomer has waited so long for this server in vain

---@class tributary.Notice
---@field name string
---@field writes integer
---@field is_urgent boolean? a newcomer's or a delete's
---@field silence { seconds: number, acknowledgements: integer }? a newcomer's mark that the server is silent

local server_record = { MOST_NOTICES = 256 }

-- Only a silent server gathers so many, and nobody would ever empty a dead one's record.
local MOST_URGENT = 1024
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
    and type(record.urgent) == "table"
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

---@param notices table<string, integer>
---@return integer
local function count_of(notices)
  local count = 0
  for _ in pairs(notices) do
    count = count + 1
  end
  return count
end

---@param record tributary.ServerRecord it is changed
---@param notices tributary.Notice[]
function server_record.add(record, notices)
  local most = server_record.MOST_NOTICES
  local room = {
    [record.notices] = most - count_of(record.notices),
    [record.urgent] = (record.silent_for and most or MOST_URGENT) - count_of(record.urgent),
  }
  record.unacknowledged = (record.unacknowledged or 0) + 1
  for _, notice in ipairs(notices) do
    local list = notice.is_urgent and record.urgent or record.notices
    local known = tonumber(list[notice.name])
    if known then
      list[notice.name] = math.max(known, notice.writes)
    elseif room[list] > 0 then
      list[notice.name], room[list] = notice.writes, room[list] - 1
    else
      record.overflowed = true
    end
    if notice.silence and notice.silence.acknowledgements == record.acknowledgements then
      record.silent_for = math.max(record.silent_for or 0, notice.silence.seconds)
    end
  end
end

---What its server writes to acknowledge it.
---@param record tributary.ServerRecord?
---@param stamp integer
---@param duration number
---@return tributary.ServerRecord
function server_record.emptied(record, stamp, duration)
  return {
    stamp = stamp,
    duration = duration,
    acknowledgements = (record and record.acknowledgements or 0) + 1,
    notices = {},
    urgent = {},
  }
end

---Without a record no notice can be left, and newcomers do not wait for a server that is marked as silent.
---@param record tributary.ServerRecord?
---@return boolean
function server_record.protects_leases(record)
  return record ~= nil and not record.silent_for
end

---Whether its server has to look at every entity.
---@param record tributary.ServerRecord?
---@return boolean
function server_record.may_lack_notices(record)
  return not server_record.protects_leases(record) or record ~= nil and record.overflowed ~= nil
end

---@param record tributary.ServerRecord?
---@return boolean
function server_record.needs_acknowledgement(record)
  return server_record.may_lack_notices(record)
    or record ~= nil and (next(record.notices) or next(record.urgent)) ~= nil
end

---When a lease last showed life. With `notify`, its server stamps for all of its leases.
---@param call tributary.Call
---@param entity tributary.Entity
---@param claim tributary.Claim
---@return number? stamp, tributary.Failure? failure
function server_record.stamp_of(call, entity, claim)
  local server = claim.server and server_record.entity(entity.store, claim.server)
  if not server then
    return claim.stamp
  end
  local view, failure = server:read(call, { to_replace = true })
  local record = view and server_record.decode(view)
  return view and math.max(claim.stamp, record and record.stamp or 0) or nil, failure
end

return server_record
