-- Session tokens shared between processes, through something shaped like an ngx.shared dictionary.
local sessions = {}

-- Replicas catch up within seconds. An old token would only outlive a recreated container.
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
---@param origin string
---@param container tributary.core.Container
function sessions.fetch(store, origin, container)
  local token = store:get(entry_name(origin, container))
  if type(token) == "string" then
    container:merge_session(token)
  end
end

---Merges under a lock, so that one worker's token never replaces another's newer one.
---@param store table
---@param origin string
---@param container tributary.core.Container
function sessions.publish(store, origin, container)
  local name, token = entry_name(origin, container), container:session_token()
  if not token or token == store:get(name) then
    return
  end
  local lock, locked = name .. "#lock", false
  for _ = 1, LOCK_TRIES do
    locked = store:add(lock, true, LOCK_SECONDS)
    if locked then
      break
    end
  end
  sessions.fetch(store, origin, container)
  store:set(name, container:session_token(), TOKEN_SECONDS)
  if locked then
    store:delete(lock)
  end
end

return sessions
