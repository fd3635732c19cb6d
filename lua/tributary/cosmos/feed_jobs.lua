-- The jobs on a container's change feed. Each runs an engine of its own, and leaves only a position.
local core = require("tributary.core")
local EngineRun = require("tributary.cosmos.engine_run")

---@class tributary.FeedJobs
---@field private sender tributary.RequestSender
---@field private container tributary.core.Container
---@field private partition_key tributary.PartitionKey?
local Jobs = {}
Jobs.__index = Jobs

---@param sender tributary.RequestSender
---@param container tributary.core.Container
---@param partition_key tributary.PartitionKey? or a prefix; nil for every key
---@return tributary.FeedJobs
function Jobs.new(sender, container, partition_key)
  return setmetatable(
    { sender = sender, container = container, partition_key = partition_key },
    Jobs
  )
end

---The engine is closed at once, since the collector does not know how large its page is.
---@private
---@param call tributary.Call
---@param job tributary.core.FeedJobName
---@param options table
---@param take fun(engine: tributary.core.FeedJob): any, string?, tributary.Failure?
---@return any result, tributary.Failure? failure
function Jobs:run(call, job, options, take)
  options.partition_key = self.partition_key
  local engine, _, failure = core.feed(self.container, job, options)
  if not engine then
    return nil, failure
  end
  local result
  _, failure = EngineRun.new(self.sender, call, self.container, engine, "feed_step"):go_on()
  if not failure then
    result, _, failure = take(engine)
  end
  engine:close()
  return result, failure
end

---@param call tributary.Call
---@param is_map_stale boolean? reads the ranges again, even if the client knows them
---@return { min: string, max: string }[]? spans, tributary.Failure? failure
function Jobs:spans(call, is_map_stale)
  return self:run(call, "map", { is_map_stale = is_map_stale }, function(engine)
    return engine:spans()
  end)
end

---@param call tributary.Call
---@param from "beginning"|"now"|number
---@return string? position, tributary.Failure? failure
function Jobs:start(call, from)
  local options = { since = type(from) == "number" and math.floor(from) or nil }
  return self:run(call, from == "now" and "pin" or "start", options, function(engine)
    return engine:position()
  end)
end

---@param call tributary.Call
---@param position string
---@param terms { page_size: integer?, continues_pass: boolean? }
---@param filter tributary.StreamFilter? with it a row has a snapshot's key, sequence and document; else it is an item
---@return { rows: table[], position: string, caught_up: boolean }? page, tributary.Failure? failure
function Jobs:read(call, position, terms, filter)
  local options =
    { position = position, page_size = terms.page_size, continues_pass = terms.continues_pass }
  return self:run(call, "read", options, function(engine)
    local page = { caught_up = engine:is_caught_up() }
    local message, failure
    page.position, message, failure = engine:position()
    if page.position and filter then
      page.rows, message, failure = engine:snapshots(filter)
    elseif page.position then
      page.rows, message, failure = engine:items()
    end
    return page.rows and page, message, failure
  end)
end

---@param call tributary.Call
---@param position string
---@return integer? lag, tributary.Failure? failure
function Jobs:lag(call, position)
  return self:run(call, "measure", { position = position }, function(engine)
    return engine:lag()
  end)
end

return Jobs
