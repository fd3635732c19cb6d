-- Pauses between attempts, which double up to a limit and are jittered.
local core = require("tributary.core")

---@class tributary.Backoff
---@field private first number
---@field private longest number
---@field private advance fun(call: tributary.Call, done: integer): integer?
local Backoff = {}
Backoff.__index = Backoff

---@param first number seconds
---@param longest number
---@return tributary.Backoff
function Backoff.new(first, longest)
  local self = setmetatable({ first = first, longest = longest }, Backoff)
  function self.advance(call, done)
    -- Where nothing can wait, as in a phase that only SQLite can serve, there is no pause.
    if done > 0 and call:find_driver() then
      call:sleep(math.min(self:delay(done), call:remaining()))
    end
    return (done == 0 or not call:is_over()) and done + 1 or nil
  end
  return self
end

---@param failures integer how many attempts in a row have failed
---@return number seconds
function Backoff:delay(failures)
  return math.min(self.first * 2 ^ (failures - 1), self.longest) * core.jitter()
end

---For `for attempt in backoff:attempts(call)`: one attempt at once, and then one after each pause
---until the call is over.
---@param call tributary.Call
---@return function iterator, tributary.Call call, integer done
function Backoff:attempts(call)
  return self.advance, call, 0
end

---For a write that lost a race, or its reply.
Backoff.WRITES = Backoff.new(0.025, 1)

return Backoff
