-- Telling a holder with `notify` of a write to its entity, through its server's record.
local Outbox = require("tributary.record.outbox")
local server_record = require("tributary.record.server_record")
local tables = require("tributary.support.tables")

local notices = {}

local GAP_EVERY, LONGEST_GAP = 16, 0.6

---The server's acknowledgement is refused if a notice lands between its read and that write. A steady stream
---could so make a living server look silent. All senders therefore pause before the same writes.
---@param call tributary.Call
---@param record tributary.ServerRecord
local function leave_gap(call, record)
  -- A server that has been waited out is most likely dead, and all of its players are being taken.
  local every = record.silent_for and GAP_EVERY * GAP_EVERY or GAP_EVERY
  if (record.unacknowledged or 0) % every == every - 1 and call:find_driver() then
    call:sleep(math.min(record.duration / 2, LONGEST_GAP, call:remaining() / 2))
  end
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param batch tributary.Notice[]
---@return tributary.Posted? posted, tributary.Failure? failure
local function post(call, entity, batch)
  local view, failure = entity:read(call, { to_replace = true })
  if view and server_record.decode(view) then
    view, failure = entity:change(call, function(found)
      local record = server_record.decode(found)
      if record then
        leave_gap(call, record)
        server_record.add(record, batch)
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
function notices.leave(call, entity, claim, notice)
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
function notices.leave_after(call, entity, view)
  local header = view and view.header
  if header then
    notices.leave(call, entity, header.lease, { writes = header.writes })
  end
end

return notices
