-- Sends an attempt on a cosocket, from nginx's own keep-alive pools.
local Admission = require("tributary.driver.nginx.admission")
local core = require("tributary.core")
local threads = require("tributary.driver.nginx.threads")

local ngx = package.loaded.ngx
local now = core.now

local cosockets = {}

-- LuaJIT maps fresh pages for a string of 128 KiB, and a shorter one stays in the cache.
local LARGEST_READ = 32 * 1024
local POOL_SIZE = 256
-- A pool's name changes this often. So no socket is old, and none has been idle for the four
-- minutes after which Azure's load balancers forget it, whatever nginx.conf says.
local POOL_SECONDS = 200
-- nginx's timeout for a send starts again at each sign of progress. A body up to this size fits in
-- the kernel's buffer.
local SMALL_BODY = 16 * 1024
-- nginx looks in the pool before it looks at the host, and refuses this one without a lookup.
local NO_HOST = "["

-- Pools belong to the worker, so what one client retires is retired for all.
---@type table<string, number> by host and port
local retired_at = {}
---@type table<string, { pool: string }> the one in use, by its kind, host and port
local pools = {}

-- Each lane is admitted apart. Behind slow calls, a hedge could not overtake them, and a holder's reads
-- would be stale before its writes left.
local admissions = {
  calls = setmetatable({}, { __mode = "k" }),
  hedges = setmetatable({}, { __mode = "k" }),
  upkeep = setmetatable({}, { __mode = "k" }),
}

---@param socket table
---@param deadline number
local function limit(socket, deadline)
  socket:settimeout(math.min(math.max(math.ceil((deadline - now()) * 1000), 1), 2 ^ 31 - 1))
end

local CA_ADVICE =
  ". Name the CA bundle in `lua_ssl_trusted_certificate`, and see that `lua_ssl_verify_depth` covers the chain"

---Says what a cosocket's error means, and which directive mends it.
---@param problem string
---@return string kind, string explanation
local function explain(problem)
  -- lua-resty-core puts the number of the last certificate error before any later problem too.
  local words = problem:gsub("^%d+: ", "")
  if words == "timeout" then
    return "timed_out", "the attempt timed out"
  elseif words:find("^no resolver defined") then
    return "misconfigured", words .. ": add a `resolver` directive to nginx.conf"
  elseif words == "certificate host mismatch" then
    return "untrusted", "it is for another name, and nginx matches no IP address"
  elseif words == "handshake failed" then
    return "broken", "the TLS handshake failed: see that `lua_ssl_protocols` has TLSv1.2"
  elseif words == "rejected" then
    return "untrusted", "it is untrusted, or for another name" .. CA_ADVICE
  elseif words ~= problem and words ~= "closed" then
    return "untrusted", problem .. CA_ADVICE
  end
  return "broken", words
end

---@class tributary.nginx.Route
---@field host string
---@field port integer
---@field tls boolean
---@field verify boolean
---@field kind string
---@field pool { pool: string }

---@param socket table
---@param route tributary.nginx.Route
---@param deadline number
---@return boolean? connected, string? problem
local function connect_anew(socket, route, deadline)
  limit(socket, deadline)
  local connected, problem = socket:connect(route.host, route.port, route.pool)
  if not connected or not route.tls or socket:getreusedtimes() > 0 then
    return connected, problem
  end
  limit(socket, deadline)
  connected, problem = socket:sslhandshake(false, route.host, route.verify)
  -- A handshake that never had to wait is reported as good even when nginx has rejected the
  -- certificate, and closed the socket.
  if connected and not socket:getreusedtimes() then
    return nil, "rejected"
  end
  return connected, problem
end

---A socket's timeout does not cover the name lookup, so a new connection is made under watch.
---@param socket table
---@param route tributary.nginx.Route
---@param deadline number
---@param cancel tributary.Cancellation?
---@return boolean? connected, string? problem
local function connect(socket, route, deadline, cancel)
  if socket:connect(NO_HOST, route.port, route.pool) then
    return true
  end
  local connected, problem = threads.supervise(function()
    return connect_anew(socket, route, deadline)
  end, { deadline = deadline, cancel = cancel })
  return connected, not connected and (problem or "timeout") or nil
end

---@param socket table
---@param attempt tributary.core.Attempt
---@param request string[]
---@param deadline number
---@param patience number
---@return boolean reusable, string? problem
local function converse(socket, attempt, request, deadline, patience)
  limit(socket, math.min(deadline, now() + patience))
  local sent, refusal = socket:send(request)
  if not sent then
    return false, refusal
  end
  repeat
    limit(socket, math.min(deadline, now() + patience))
    local bytes, problem = socket:receiveany(LARGEST_READ)
    if not bytes and problem ~= "closed" then
      return false, problem
    end
    local pending, reusable = attempt:feed(bytes)
    if not pending then
      return reusable
    end
  until now() >= deadline
  return false, "timeout"
end

---Left to time out, the sockets of retired pools can take all of a worker's connections.
---@param pool { pool: string }
---@param port integer
local function drain(pool, port)
  local socket = ngx.socket.tcp()
  while socket:connect(NO_HOST, port, pool) do
    socket:close()
  end
end

---The name keeps an unverified socket from a client that verifies, and a retired one from all.
---@param connection tributary.Connection
---@return tributary.nginx.Route
local function route_to(connection, host, port, tls)
  local verify, server = connection.verify_tls, host .. ":" .. port
  retired_at[server] = math.max(retired_at[server] or 0, connection.retired_at)
  local kind = (not tls and "plain:" or verify and "verified:" or "unverified:") .. server
  local name = ("tributary:%s:%d:%s"):format(kind, now() / POOL_SECONDS, retired_at[server])
  local old = pools[kind]
  if not old or old.pool ~= name then
    pools[kind] = { pool = name }
    if old then
      drain(old, port)
    end
  end
  return { host = host, port = port, tls = tls, verify = verify, kind = kind, pool = pools[kind] }
end

---@param attempt tributary.core.Attempt
---@param connection tributary.Connection
---@param cancel tributary.Cancellation?
local function send(attempt, connection, cancel)
  local host, port, tls, timeout, connect_timeout, patience = attempt:open()
  if not host then
    return
  elseif connection.curl_only then
    return attempt:fail("misconfigured", connection.curl_only)
  end

  ngx.update_time()
  local socket, started = ngx.socket.tcp(), now()
  local route, deadline = route_to(connection, host, port, tls), started + timeout
  local usable, problem =
    connect(socket, route, started + math.min(connect_timeout, patience), cancel)
  if usable then
    local request = { attempt:take_bytes() }
    if cancel or #request[2] > SMALL_BODY then
      usable, problem = threads.supervise(function()
        return converse(socket, attempt, request, deadline, patience)
      end, { deadline = deadline, cancel = cancel })
      problem = usable == nil and "timeout" or problem
    else
      usable, problem = converse(socket, attempt, request, deadline, patience)
    end
  end
  if usable and pools[route.kind] == route.pool then
    socket:setkeepalive(nil, POOL_SIZE)
  else
    socket:close()
  end
  if problem then
    attempt:fail(explain(problem))
  end
end

---@param attempt tributary.core.Attempt
---@param connection tributary.Connection
---@param call tributary.Call
---@return boolean stayed_in_queue
function cosockets.send(attempt, connection, call)
  local lane = admissions[call.is_hedge and "hedges" or call.upkeep and "upkeep" or "calls"]
  local admission = lane[connection] or Admission.new()
  lane[connection] = admission
  if not admission:enter(attempt, call) then
    return true
  end
  send(attempt, connection, call.cancel)
  admission:leave(attempt)
  return false
end

return cosockets
