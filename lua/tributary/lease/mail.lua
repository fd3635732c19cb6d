-- Messages, which wait in an entity's header.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local tables = require("tributary.support.tables")

local mail = {}

-- Mail shares the record's 1.5 MB with the state.
local MAX_MESSAGE_BYTES, MAX_MAILBOX_BYTES, MAX_LETTERS = 16 * 1024, 256 * 1024, 1000
local DEFAULT_KEPT_IDS = 100

---@param message any
---@param operation_id string?
---@return tributary.Letter? letter, string? message, tributary.Failure? failure
function mail.letter(message, operation_id)
  local body, _, failure = core.encode_limited(message, MAX_MESSAGE_BYTES)
  if failure and failure.code ~= "too_large" then
    return failures.new(failure.code, "the message does not encode: " .. failures.text(failure))
  elseif not body or #body > MAX_MESSAGE_BYTES then
    return failures.new("too_large", "a message is at most 16 KiB of JSON", { reason = "message" })
  end
  return { id = core.random_id(), body = body, operation_id = operation_id }
end

---@param header tributary.Header
---@param letter tributary.Letter
---@return boolean
local function has_had(header, letter)
  local id = letter.operation_id
  return tables.find(header.mail, letter.id, "id") ~= nil
    or (
      id ~= nil
      and (tables.find(header.mail, id, "operation_id") or tables.find(header.received, id))
        ~= nil
    )
end

---@param header tributary.Header
---@param letter tributary.Letter
---@return boolean
local function has_room(header, letter)
  local bytes = #letter.body
  for _, waiting in ipairs(header.mail or {}) do
    bytes = bytes + #waiting.body
  end
  return #(header.mail or {}) < MAX_LETTERS and bytes <= MAX_MAILBOX_BYTES
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param letter tributary.Letter
---@param is_wanted? fun(): boolean asked before each write
---@return tributary.View? view, string? message, tributary.Failure? failure
function mail.post(call, entity, letter, is_wanted)
  return entity:change(call, function(view, doubt)
    local header = view.header or {}
    if has_had(header, letter) or (is_wanted and not is_wanted()) then
      return nil
    elseif doubt and not letter.pending then
      return failures.pass(doubt) -- it may have been delivered, and its id forgotten
    elseif not has_room(header, letter) then
      return failures.new(
        "too_large",
        ("the mailbox of %s is full: it holds 1,000 messages, or 256 KiB"):format(entity:name()),
        { reason = "mailbox" }
      )
    end
    local letters = tables.merge(header.mail)
    letters[#letters + 1] = letter
    return Entity.revise(view, { mail = letters })
  end)
end

---The letters whose transaction has not been settled.
---@param header tributary.Header
---@return tributary.Letter[]
function mail.pending(header)
  return tables.filter(header.mail, function(letter)
    return letter.pending
  end)
end

---The letters once that transaction's is rolled forward or back; nil if it has none among them.
---@param letters tributary.Letter[]?
---@param id string
---@param committed boolean
---@return tributary.Letter[]?
function mail.resolve(letters, id, committed)
  for position, letter in ipairs(letters or {}) do
    if letter.pending and letter.pending.id == id then
      local resolved = tables.merge(letters)
      resolved[position] = headers.with(letter, { pending = false })
      if not committed then
        table.remove(resolved, position)
      end
      return resolved
    end
  end
end

---The changes to a header that take these letters out, and remember their operation ids.
---@param header tributary.Header
---@param ids string[]?
---@param keep integer?
---@return table changes
function mail.consume(header, ids, keep)
  if not ids or not ids[1] then
    return {}
  end
  local gone, received = tables.set_of(ids), {}
  local left = tables.filter(header.mail, function(letter)
    received[#received + 1] = gone[letter.id] and letter.operation_id or nil
    return not gone[letter.id]
  end)
  return {
    mail = left,
    received = headers.remember(header.received, received, keep or DEFAULT_KEPT_IDS),
  }
end

return mail
