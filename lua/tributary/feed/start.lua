-- Where a feed or a follower starts.
local key_parts = require("tributary.support.key_parts")
local positions = require("tributary.feed.position")
local straddling = require("tributary.feed.straddling")

local start = {}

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
  local from = given.from or "now"
  local at, failure = source:fetch("start_feed", call, from)
  return at and positions.new(at, straddling.start_of(source, from)), failure
end

return start
