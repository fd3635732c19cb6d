-- Stands in for libcurl under the real scheduler, which decides when each request may start.
local Multi = {}
Multi.__index = Multi

local function nothing() end
Multi.poll, Multi.close = nothing, nothing

function Multi.new()
  return setmetatable({ answered = {} }, Multi)
end

-- An attempt has `start(answer)`, and `is_over` once its caller has stopped waiting.
function Multi:start(attempt, _, ticket)
  attempt.ticket = ticket
  attempt.start(function()
    table.insert(self.answered, attempt)
  end)
  return true
end

function Multi:due()
  return self.answered[1] and 0 or math.huge
end

function Multi:work()
  local attempt = table.remove(self.answered, 1)
  self.finished = attempt and not attempt.is_over and attempt.ticket or nil
  return attempt ~= nil
end

function Multi:next_finished()
  local ticket = self.finished
  self.finished = nil
  return ticket
end

return Multi
