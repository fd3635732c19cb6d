-- The messages, or the notices, that one host is sending. Those that wait for one record share a write.
local failures = require("tributary.support.failure")
local SingleFlight = require("tributary.driver.single_flight")
local tables = require("tributary.support.tables")

---@class tributary.Posted
---@field view tributary.View
---@field refusals table<any, tributary.Failure> of those that were left out

---@alias tributary.Post fun(call: tributary.Call, entity: tributary.Entity, items: any[]): tributary.Posted?, tributary.Failure?

---@class tributary.Batch
---@field items any[]
---@field driver tributary.Driver?
---@field timeout number
---@field is_closed boolean? its write has begun
---@field posted tributary.Posted?
---@field failure tributary.Failure? that all share

---@class tributary.Outbox
---@field private open table<string, tributary.Batch> by recipient, while a sender refers to it
---@field private post tributary.Post
---@field private writes tributary.SingleFlight
local Outbox = {}
Outbox.__index = Outbox

---@param post tributary.Post
---@return tributary.Outbox
function Outbox.new(post)
  local open = setmetatable({}, { __mode = "v" })
  return setmetatable({ post = post, open = open, writes = SingleFlight.new() }, Outbox)
end

---Only callers with the same timeout share, so that none is cut short by another's.
---@private
---@param call tributary.Call
---@param name string
---@return tributary.Batch
function Outbox:batch_for(call, name)
  local batch, driver = self.open[name], call:find_driver()
  if not batch or batch.is_closed or batch.driver ~= driver or batch.timeout ~= call.timeout then
    batch = { items = {}, driver = driver, timeout = call.timeout }
    self.open[name] = batch
  end
  return batch
end

---@private
---@param call tributary.Call
---@param entity tributary.Entity
---@param batch tributary.Batch
---@return tributary.Failure? failure that is this caller's alone
function Outbox:write(call, entity, batch)
  batch.is_closed = true
  batch.failure = failures.new("outcome_unknown", "the write that it shared got no verdict")
  local posted, failure = self.post(call, entity, batch.items)
  batch.posted, batch.failure = posted, failure
  if failure and failure.code ~= "outcome_unknown" and call:is_over() then
    batch.is_closed, batch.failure = false, nil -- nothing was written, and the next caller may try
    return failure
  end
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param item any
---@return tributary.View? view, tributary.Failure? failure
function Outbox:send(call, entity, item)
  local name = entity:name()
  local batch = self:batch_for(call, name)
  table.insert(batch.items, item)
  local failure = self.writes:run(name, call, function()
    return not batch.is_closed
  end, function()
    return self:write(call, entity, batch)
  end)
  if failure and not batch.posted then
    batch.items = tables.without(batch.items, { item })
    return nil, batch.is_closed and failures.unknown(failure) or failure
  end
  failure = batch.failure or batch.posted.refusals[item]
  return not failure and batch.posted.view or nil, failure
end

return Outbox
