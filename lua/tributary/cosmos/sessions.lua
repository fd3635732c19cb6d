-- Session tokens shared between processes, through something shaped like an ngx.shared dictionary.
local tables = require("tributary.support.tables")

local sessions = {}

-- Replicas catch up within seconds, so an old token is of no use.
local TOKEN_SECONDS = 600
-- The lock is held for microseconds and across no yield; it expires in case its worker dies.
local LOCK_SECONDS = 0.1
local LOCK_TRIES = 10000

---@param origin string
---@param container tributary.core.Container
---@return string
local function entry_name(origin, container)
  return "tributary:session:" .. origin .. "/" .. container:name()
end

---@param store table
---@param name string
---@return string?
local function read(store, name)
  local shared = store:get(name)
  return type(shared) == "string" and shared or nil
end

---@param store table
---@param origin string
---@param container tributary.core.Container
function sessions.fetch(store, origin, container)
  container:take_shared_session(read(store, entry_name(origin, container)) or "")
end

---Merges under a lock, so that one worker's token never replaces another's newer one.
---@param store table
---@param origin string
---@param container tributary.core.Container
function sessions.publish(store, origin, container)
  local name = entry_name(origin, container)
  local seen = read(store, name)
  local merged = container:share_session(seen)
  if merged == (seen or "") then
    return
  end
  local lock, locked = name .. "#lock", false
  for _ = 1, LOCK_TRIES do
    locked = store:add(lock, true, LOCK_SECONDS)
    if locked then
      break
    end
  end
  tables.finally(
    locked and function()
      store:delete(lock)
    end or nil,
    pcall(function()
      local latest = read(store, name)
      store:set(name, latest == seen and merged or container:share_session(latest), TOKEN_SECONDS)
    end)
  )
end

return sessions
