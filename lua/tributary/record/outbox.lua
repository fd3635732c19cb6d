-- The messages that one host is sending. Those that wait for one recipient share a write.
local failures = require("tributary.support.failure")
local mailbox = require("tributary.record.mailbox")
local SingleFlight = require("tributary.driver.single_flight")
local tables = require("tributary.support.tables")

---@class tributary.Batch
---@field messages tributary.Message[]
---@field driver tributary.Driver?
---@field timeout number
---@field is_closed boolean? its write has begun
---@field refusals table<tributary.Message, tributary.Failure>?
---@field failure tributary.Failure? that all share

---@class tributary.Outbox
---@field private open table<string, tributary.Batch> by recipient, while a sender refers to it
---@field private writes tributary.SingleFlight
local Outbox = {}
Outbox.__index = Outbox

---@return tributary.Outbox
function Outbox.new()
  local open = setmetatable({}, { __mode = "v" })
  return setmetatable({ open = open, writes = SingleFlight.new() }, Outbox)
end

---Only callers with the same timeout share, so that none is cut short by another's.
---@private
---@param call tributary.Call
---@param name string
---@return tributary.Batch
function Outbox:batch_for(call, name)
  local batch, driver = self.open[name], call:find_driver()
  if not batch or batch.is_closed or batch.driver ~= driver or batch.timeout ~= call.timeout then
    batch = { messages = {}, driver = driver, timeout = call.timeout }
    self.open[name] = batch
  end
  return batch
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param batch tributary.Batch
---@return tributary.Failure? failure that is this caller's alone
local function post(call, entity, batch)
  batch.is_closed = true
  batch.failure = failures.new("outcome_unknown", "the write that it shared got no verdict")
  local posted, failure = mailbox.post(call, entity, batch.messages)
  batch.refusals, batch.failure = posted and posted.refusals, failure
  if failure and failure.code ~= "outcome_unknown" and call:is_over() then
    batch.is_closed, batch.failure = false, nil -- nothing was written, and the next caller may try
    return failure
  end
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param message tributary.Message
---@return tributary.Failure?
function Outbox:send(call, entity, message)
  local name = entity:name()
  local batch = self:batch_for(call, name)
  table.insert(batch.messages, message)
  local failure = self.writes:run(name, call, function()
    return not batch.is_closed
  end, function()
    return post(call, entity, batch)
  end)
  if failure and not batch.refusals then
    batch.messages = tables.without(batch.messages, { message })
    return batch.is_closed and failures.unknown(failure) or failure
  end
  return batch.failure or batch.refusals[message]
end

return Outbox
