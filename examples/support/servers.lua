-- For the examples that need several server processes. Each starts copies of itself, on one store.
local servers = {}

local is_copy = arg[1] == "--server"
local file = not is_copy and not os.getenv("TRIBUTARY_CONNECTION_STRING") and os.tmpname()

-- Cosmos if there is a connection string, and else a temporary SQLite file.
servers.store = is_copy and arg[2]
  or file and "sqlite:" .. file
  or "cosmos:tributary-examples/snapshots"

-- What this process was started to do; nil in the first.
servers.role = is_copy and arg[3] or nil

-- Starts another server. The function that it gives waits for that to end, and returns what it printed.
function servers.start(role)
  local lua = arg[-1] == "-W" and arg[-2] or arg[-1]
  local process =
    assert(io.popen(("'%s' '%s' --server '%s' '%s'"):format(lua, arg[0], servers.store, role)))
  return function()
    local output = process:read("*a")
    assert(process:close(), "a server has failed")
    return output
  end
end

function servers.clean_up()
  for _, suffix in ipairs(file and { "", "-wal", "-shm" } or {}) do
    os.remove(file .. suffix)
  end
end

return servers
