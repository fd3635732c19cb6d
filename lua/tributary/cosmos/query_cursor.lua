-- Runs a user's query: sends what the core's engine asks for, and hands over the rows that it gives.
local all = require("tributary.driver.all")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local query = require("tributary.cosmos.query")

---@class tributary.QueryRun
---@field sender tributary.Sender
---@field call tributary.Call
---@field container tributary.core.Container
---@field engine tributary.core.Query
---@field session_token string?
---@field refusal tributary.Failure? of the plan or the ranges, which the engine went on without
local Run = {}
Run.__index = Run

---Sends the engine's requests side by side. Each page that arrives renews the timeout.
---@param count integer
---@return tributary.Failure?
function Run:ask(count)
  local first_failure, has_progressed
  local function send(number)
    if first_failure then
      return
    end
    local is_page, _, failure = self.sender:send(self.call, {
      kind = "query_step",
      container = self.container,
      query = self.engine,
      number = number,
      session_token = self.session_token,
    })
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

---When the gateway says that the query needs a plan, what the user must know is why it had none.
---@param failure tributary.Failure
---@return tributary.Failure
function Run:explain(failure)
  local cause = failure.reason == "cross_partition" and self.refusal
  if not cause then
    return failure
  elseif cause.code == "forbidden" then
    return cause
  end
  return failures.new(
    failure.code,
    ("%s; the request for its plan: %s"):format(failures.text(failure), failures.text(cause)),
    failure
  )
end

---@return any[]? rows, string? message, tributary.Failure? failure
function Run:next_page()
  self.call:renew()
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
      return failures.pass(self:explain(failure))
    end
  end
end

---The engine copies the query, so every page asks the same, whatever becomes of the caller's tables.
---@param sender tributary.Sender
---@param call tributary.Call
---@param container tributary.core.Container
---@param sql string
---@param options tributary.QueryOptions
---@return tributary.Cursor
return function(sender, call, container, sql, options)
  local engine
  local body, _, failure =
    core.json.encode({ query = sql, parameters = query.parameter_list(options.parameters) })
  if body then
    engine, _, failure = core.query(container, body, options)
  end
  if not engine then
    return Cursor.failed(failure)
  end

  local run = setmetatable({
    sender = sender,
    call = call,
    container = container,
    engine = engine,
    session_token = options.session_token,
  }, Run)
  return Cursor.new(function()
    return run:next_page()
  end, function()
    local continuation, _, refusal = engine:continuation()
    return continuation, refusal
  end)
end
