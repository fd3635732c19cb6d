-- What transactions and messages leave in a record, and the record without them. No I/O.
local Entity = require("tributary.record.entity")
local headers = require("tributary.record.header")
local tables = require("tributary.support.tables")

local entries = {}

local DEFAULT_KEPT_IDS = 100

---@param view tributary.View
---@param id string a transaction's
---@return boolean
function entries.is_marked(view, id)
  return view.header ~= nil and tables.find(view.header.marks, id, "id") ~= nil
end

---@param view tributary.View
---@param id string
---@return tributary.View? view nil if it has no such mark
function entries.unmark(view, id)
  local marks = tables.filter(view.header.marks, function(mark)
    return mark.id ~= id
  end)
  return entries.is_marked(view, id) and Entity.revise(view, { marks = marks }) or nil
end

---@param view tributary.View
---@return string? id of the transaction whose pending state it has
function entries.pending_id(view)
  return view.header and view.header.pending and view.header.pending.id
end

---@param view tributary.View
---@return tributary.Pending[] entries those of the messages whose transactions are not settled
function entries.pending_messages(view)
  local found = {}
  for _, message in ipairs(view.header.mail or {}) do
    found[#found + 1] = message.pending
  end
  return found
end

---The changes to a header that take these messages out, and remember their operation ids.
---@param header tributary.Header
---@param ids string[]?
---@param keep integer?
---@return table changes
function entries.consume(header, ids, keep)
  if not ids or not ids[1] then
    return {}
  end
  local gone, received = tables.set_of(ids), {}
  local left = tables.filter(header.mail, function(message)
    received[#received + 1] = gone[message.id] and message.operation_id or nil
    return not gone[message.id]
  end)
  return {
    mail = left,
    received = headers.remember(header.received, received, keep or DEFAULT_KEPT_IDS),
  }
end

---@param view tributary.View
---@param id string a transaction's
---@return boolean
function entries.has_pending(view, id)
  for _, message in ipairs(view.header and view.header.mail or {}) do
    if message.pending and message.pending.id == id then
      return true
    end
  end
  return entries.pending_id(view) == id
end

---@param mail tributary.Message[]?
---@param id string
---@param committed boolean
---@return tributary.Message[]
local function resolve_messages(mail, id, committed)
  local left = {}
  for _, message in ipairs(mail or {}) do
    if not message.pending or message.pending.id ~= id then
      left[#left + 1] = message
    elseif committed then
      left[#left + 1] = headers.with(message, { pending = false })
    end
  end
  return left
end

---The view once that transaction's entries in it are rolled forward or back.
---@param view tributary.View
---@param id string
---@param committed boolean
---@return tributary.View? view nil if it has no such entry
function entries.resolve(view, id, committed)
  if not entries.has_pending(view, id) then
    return nil
  end
  local header =
    headers.with(view.header, { mail = resolve_messages(view.header.mail, id, committed) })
  local pending = header.pending
  if not pending or pending.id ~= id then
    return { header = header, state = view.state, pending = view.pending }
  elseif not committed then
    return { header = headers.with(header, { pending = false }), state = view.state }
  end
  local changes = entries.consume(header, pending.consumed, pending.keep)
  changes.operations, changes.pending = pending.operations, false
  return { header = headers.with(header, changes), state = view.pending }
end

return entries
