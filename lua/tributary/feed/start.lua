-- Where a feed or a follower starts.
local check = require("tributary.support.check")
local key_parts = require("tributary.support.key_parts")
local positions = require("tributary.feed.position")

local start = {}

local LAST_TIME = 253402300799 -- the end of the year 9999

---@param given { from: any, continuation: string? }
function start.check(given)
  local from = given.from
  local is_time = type(from) == "number" and from >= 0 and from <= LAST_TIME
  if from ~= nil and from ~= "now" and from ~= "beginning" and not is_time then
    check.misuse('from must be "now", "beginning" or a Unix time in seconds')
  end
end

---A continuation goes before `from`, so that one call serves the first run and every later one.
---@param call tributary.Call
---@param source tributary.FeedSource
---@param given { from: any, continuation: string? }
---@return tributary.Position? position, tributary.Failure? failure
function start.position(call, source, given)
  local refusal = call.refusal or key_parts.check(source.filter)
  if refusal then
    return nil, refusal
  elseif given.continuation then
    return positions.decode(source, given.continuation)
  end
  local at, failure = source:ask("start_feed", call, given.from or "now")
  return at and positions.new(at), failure
end

return start
