-- Runs one of the core's engines, a query or a job on a feed: sends what it asks for, and waits.
local all = require("tributary.driver.all")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@alias tributary.RequestSender { send: fun(self: any, call: tributary.Call, request: table): any, string?, tributary.Failure? }

---@class tributary.EngineRun
---@field sender tributary.RequestSender
---@field call tributary.Call
---@field container tributary.core.Container
---@field engine tributary.core.Engine
---@field kind "query_step"|"feed_step"
---@field fields table? further fields for each request
---@field refusal tributary.Failure? the last one that the engine went on after
local Run = {}
Run.__index = Run

---@param sender tributary.RequestSender
---@param call tributary.Call
---@param container tributary.core.Container
---@param engine tributary.core.Engine
---@param kind "query_step"|"feed_step"
---@return tributary.EngineRun
function Run.new(sender, call, container, engine, kind)
  return setmetatable(
    { sender = sender, call = call, container = container, engine = engine, kind = kind },
    Run
  )
end

---Sends the engine's requests side by side. Each page that arrives renews the timeout.
---@param count integer
---@return tributary.Failure?
function Run:ask(count)
  local first_failure, has_progressed
  local function send(number)
    if first_failure then
      return
    end
    local request = tables.merge(self.fields)
    request.kind, request.container = self.kind, self.container
    request.engine, request.number = self.engine, number
    local is_page, _, failure = self.sender:send(self.call, request)
    has_progressed = has_progressed or is_page
    if failure and self.engine:recover(number, failure.status, failure.substatus) then
      local is_refusal = failure.status ~= 410 and failure.reason ~= "cross_partition"
      self.refusal = is_refusal and failure or self.refusal
    else
      first_failure = first_failure or failure
    end
  end
  all.each(count, count, send, self.call)
  if has_progressed then
    self.call:renew()
  end
  return first_failure
end

---@param seconds number
---@return tributary.Failure?
function Run:wait(seconds)
  if seconds < self.call:remaining() then
    return self.call:sleep(seconds)
  end
  return failures.new(
    "timeout",
    "the call ran out of time while the container's partitions were splitting or merging",
    { reason = "busy" }
  )
end

---Until the engine delivers rows, finishes or fails.
---@return any[]? rows, tributary.Failure? failure
function Run:go_on()
  while true do
    local action, detail, failure = self.engine:advance()
    if action == "deliver" then
      return detail
    elseif action == "finish" then
      return nil
    elseif action == "ask" then
      failure = self:ask(detail)
    elseif action == "wait" then
      failure = self:wait(detail)
    end
    if failure then
      return nil, failure
    end
  end
end

return Run
