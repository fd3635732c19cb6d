-- Sending messages, which wait in the header of their recipient's record.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local notices = require("tributary.record.notices")
local room = require("tributary.record.room")
local tables = require("tributary.support.tables")

local mailbox = { MOST_MESSAGES = 1000 }

local MAX_MESSAGE_BYTES, MAX_MAILBOX_BYTES = 16 * 1024, 256 * 1024
-- Messages leave this much of the record for the state and its ids to grow into.
local ROOM_FOR_A_SAVE = 32 * 1024
local FLOOD, GAP_EVERY, URGENT_GAP_EVERY, LONGEST_GAP = 8, 32, 8, 0.25

---@param value any
---@param options? { operation_id?: string, must_exist?: boolean }
---@return tributary.Message? message, tributary.Failure? failure
function mailbox.message(value, options)
  local body, _, failure = core.encode_limited(value, MAX_MESSAGE_BYTES)
  if failure and failure.code ~= "too_large" then
    return nil,
      failures.new(failure.code, "the message does not encode: " .. failures.text(failure))
  elseif not body or #body > MAX_MESSAGE_BYTES then
    return nil,
      failures.new("too_large", "a message is at most 16 KiB of JSON", { reason = "message" })
  end
  return {
    id = core.random_id(),
    body = body,
    operation_id = options and options.operation_id,
    must_exist = options and options.must_exist,
  }
end

---Whether a recipient has turned a message down, so that it was not stored.
---@param failure tributary.Failure
---@return boolean
function mailbox.is_refusal(failure)
  return failure.reason == "mailbox" or failure.reason == "recipient"
end

---A player who has just joined exists, though nothing has been saved yet.
---@param view tributary.View
---@return boolean
local function exists(view)
  local claim = view.header and view.header.lease
  return (view.state or view.pending or claim and not claim.brief) and true or false
end

---A write is refused if a message lands between it and its read, so a steady stream could keep a holder
---from ever saving, or a server from acquiring. All senders therefore pause before the same writes of the
---record.
---@param call tributary.Call
---@param header tributary.Header
local function leave_gap(call, header)
  local claim = header.lease or { duration = math.huge }
  local is_flooded = #(header.mail or {}) >= FLOOD and call:find_driver()
  if is_flooded and header.writes % (claim.request and URGENT_GAP_EVERY or GAP_EVERY) == 0 then
    call:sleep(math.min(claim.duration / 8, LONGEST_GAP, call:remaining() / 2))
  end
end

---@param entity tributary.Entity
---@param view tributary.View
---@param messages tributary.Message[]
---@param unknown tributary.Failure? of an earlier write with these messages
---@return tributary.Message[] mail with those that are new, and fit
---@return table<tributary.Message, tributary.Failure> refusals
local function admit(entity, view, messages, unknown)
  local header, refusals = view.header or {}, {}
  local mail, operations, ids, bytes =
    tables.merge(header.mail), tables.set_of(header.received or {}), {}, 0
  local function count(message)
    ids[message.id], bytes = true, bytes + #message.body
    operations[message.operation_id or message] = true
  end
  for _, message in ipairs(mail) do
    count(message)
  end

  local spare = room.spare(entity, view) - ROOM_FOR_A_SAVE
  for _, message in ipairs(messages) do
    local is_new = not ids[message.id] and not operations[message.operation_id or message]
    local size = #assert(core.json.encode(message)) + 1
    if is_new and unknown and not message.pending then
      refusals[message] = unknown -- it may have been delivered, and its id forgotten
    elseif is_new and message.must_exist and not exists(view) then
      refusals[message] =
        failures.new("not_found", entity:name() .. " does not exist", { reason = "recipient" })
    elseif
      is_new
      and (
        #mail >= mailbox.MOST_MESSAGES
        or bytes + #message.body > MAX_MAILBOX_BYTES
        or size > spare
      )
    then
      local text =
        "the mailbox of %s is full: it holds 1,000 messages, 256 KiB, or what its state leaves of 1.5 MB"
      refusals[message] =
        failures.new("too_large", text:format(entity:name()), { reason = "mailbox" })
    elseif is_new then
      mail[#mail + 1], spare = headers.with(message, { must_exist = false }), spare - size
      count(message)
    end
  end
  return mail, refusals
end

---A holder's draft with the messages that its own transaction has for it.
---@param entity tributary.Entity
---@param draft tributary.View
---@param messages tributary.Message[]
---@return tributary.View? draft, tributary.Failure? failure
function mailbox.include(entity, draft, messages)
  if not messages[1] then
    return draft
  end
  local mail, refusals = admit(entity, draft, messages)
  local refusal = select(2, next(refusals))
  return not refusal and Entity.revise(draft, { mail = mail }) or nil, refusal
end

---Adds the messages in one write.
---@param call tributary.Call
---@param entity tributary.Entity
---@param messages tributary.Message[]
---@return tributary.Posted? posted
---@return tributary.Failure? failure that all of them share
function mailbox.post(call, entity, messages)
  local refusals
  local view, failure = entity:change(call, function(found, unknown)
    local mail
    mail, refusals = admit(entity, found, messages, unknown)
    if #mail > #(found.header and found.header.mail or {}) then
      leave_gap(call, found.header or {})
      return Entity.revise(found, { mail = mail })
    elseif tables.find(messages, true, "must_exist") and not exists(found) then
      return Entity.revise(found, {}) -- a read may be stale, so only a write proves absence
    end
  end)
  if view then
    entity:delete_if_empty(call, view)
  end
  notices.leave_after(call, entity, view)
  return view and { view = view, refusals = refusals }, failure
end

return mailbox
