-- Notices a coroutine that is closed while it is suspended, as by `skynet.killthread`. Only Lua 5.4 can
-- close one. The loop below runs once: its fourth value is a to-be-closed variable that LuaJIT can parse.
local tables = require("tributary.support.tables")

local ONCE = { true }

local Watch = {
  __close = function(watch)
    if watch.on_killed then
      watch.on_killed()
    end
  end,
}

local function disarm(watch, ...)
  watch.on_killed = nil
  return tables.finally(nil, ...)
end

---Calls `fn(...)`.
---@param on_killed function called in place of its return; it cannot yield
---@param fn function
---@param ... any
---@return any ...
return function(on_killed, fn, ...)
  local watch = setmetatable({ on_killed = on_killed }, Watch)
  for _ in next, ONCE, nil, watch do -- luacheck: ignore 512
    return disarm(watch, pcall(fn, ...))
  end
end
