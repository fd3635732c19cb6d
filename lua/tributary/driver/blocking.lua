-- The driver of plain scripts and of nginx's init phases: libcurl, one request at a time.
local core = require("tributary.core")
local tables = require("tributary.support.tables")

local blocking = {}

-- Lua sees a signal, such as Ctrl-C, only between calls to C. One that arrives just before a wait
-- does not end that wait.
local LONGEST_NAP = 0.05

---@param attempt tributary.core.Attempt
---@param connection tributary.Connection
---@param call tributary.Call
local function send(_, attempt, connection, call)
  repeat
    local ended = connection.multi:perform(attempt, connection.native, LONGEST_NAP)
  until ended or call:is_cancelled()
end

---@param due number
local function wait(_, _, due)
  core.sleep(math.min(due - core.now(), LONGEST_NAP))
end

---@param descriptors integer[]
---@param call tributary.Call
local function wait_readable(_, descriptors, call)
  local multi = core.multi()
  for _, descriptor in ipairs(descriptors) do
    multi:watch(descriptor, true)
  end
  multi:poll(math.min(call:remaining(), LONGEST_NAP))
  multi:close()
end

---Nothing runs beside a script, so it is over before this returns.
---@param fn function
local function spawn(_, fn)
  fn()
end

local function join() end

---Keeps its connections for the next call.
---@type tributary.Driver
blocking.keeping = {
  blocks = true,
  send = send,
  wait = wait,
  wait_readable = wait_readable,
  spawn = spawn,
  join = join,
  detach = spawn,
}

---For a process that is about to fork: no connection is left for its children to inherit.
---@type tributary.Driver
blocking.closing = tables.merge(blocking.keeping, {
  will_fork = true,
  send = function(self, attempt, connection, call)
    send(self, attempt, connection, call)
    connection:close()
  end,
})

return blocking
