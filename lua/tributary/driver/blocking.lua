-- The driver of plain scripts and of nginx's init phases: libcurl, one request at a time.
local core = require("tributary.core")

local blocking = {}

-- A token can be cancelled from a signal's hook, so a sleep looks up this often.
local LONGEST_NAP = 0.05

---@param seconds number
---@param call tributary.Call
local function sleep(_, seconds, call)
  core.sleep(call.cancel and math.min(seconds, LONGEST_NAP) or seconds)
end

---Keeps its connections for the next call.
---@type tributary.Driver
blocking.keeping = {
  sleep = sleep,
  send = function(_, exchange, link)
    link.transfer:perform(exchange, link.curl)
  end,
}

---For a process that is about to fork: no connection is left for its children to inherit.
---@type tributary.Driver
blocking.closing = {
  sleep = sleep,
  send = function(_, exchange, link)
    link.transfer:perform(exchange, link.curl)
    link.transfer:close()
  end,
}

return blocking
