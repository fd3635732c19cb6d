-- The driver of nginx requests and timers: cosockets, with nginx's own keep-alive pools.
local blocking = require("tributary.driver.blocking")
local core = require("tributary.core")

local ngx = package.loaded.ngx
local now, wire = core.now, core.wire

local nginx = {}

local CANCEL_POLL_SECONDS = 0.05
local LARGEST_READ = 256 * 1024
local POOL_SIZE = 64

local COSOCKET_PHASES = {
  access = true,
  content = true,
  preread = true,
  rewrite = true,
  server_rewrite = true,
  ssl_cert = true,
  ssl_client_hello = true,
  ssl_session_fetch = true,
  timer = true,
}

---@param socket table
---@param deadline number
local function limit(socket, deadline)
  socket:settimeout(math.min(math.max(math.ceil((deadline - now()) * 1000), 1), 2 ^ 31 - 1))
end

---Says what a cosocket's error means, and which directive mends it.
---@param problem string
---@return string kind, string explanation
local function explain(problem)
  if problem == "timeout" then
    return "timed_out", "the attempt timed out"
  elseif problem:find("^no resolver defined") then
    return "misconfigured", problem .. ": add a `resolver` directive to nginx.conf"
  elseif problem == "certificate host mismatch" then
    return "untrusted", "it is for another name, and nginx matches no IP address"
  elseif problem:find("^%d+: ") then
    return "untrusted",
      problem
        .. ". Name the CA bundle in `lua_ssl_trusted_certificate`, and see that `lua_ssl_verify_depth` covers the chain"
  elseif problem == "handshake failed" then
    return "broken", "the TLS handshake failed: see that `lua_ssl_protocols` has TLSv1.2"
  end
  return "broken", problem
end

---The pool's name keeps an unverified connection from a client that verifies.
---@return boolean? connected, string? problem
local function connect(socket, host, port, tls, verify, deadline)
  local trust = not tls and "plain" or verify and "verified" or "unverified"
  limit(socket, deadline)
  local connected, problem = socket:connect(
    host,
    port,
    { pool = "tributary:" .. trust .. ":" .. host .. ":" .. port, pool_size = POOL_SIZE }
  )
  if not connected or not tls or socket:getreusedtimes() > 0 then
    return connected, problem
  end
  limit(socket, deadline)
  return socket:sslhandshake(false, host, verify)
end

---@return boolean reusable, string? problem
local function converse(socket, exchange, deadline)
  limit(socket, deadline)
  local sent, refusal = socket:send({ wire.take_bytes(exchange) })
  if not sent then
    return false, refusal
  end
  repeat
    limit(socket, deadline)
    local bytes, problem = socket:receiveany(LARGEST_READ)
    if not bytes and problem ~= "closed" then
      return false, problem
    end
    local pending, reusable = wire.feed(exchange, bytes)
    if not pending then
      return reusable
    end
  until now() >= deadline
  return false, "timeout"
end

---@param exchange tributary.core.Exchange
---@param link tributary.Link
local function attempt(exchange, link)
  local host, port, tls, timeout, connect_timeout = wire.open(exchange)
  if not host then
    return
  elseif link.curl_only then
    return wire.fail(exchange, "misconfigured", link.curl_only)
  end
  local socket, started = ngx.socket.tcp(), now()
  local usable, problem =
    connect(socket, host, port, tls, link.curl.verify_tls, started + connect_timeout)
  if usable then
    usable, problem = converse(socket, exchange, started + timeout)
  end
  if usable then
    socket:setkeepalive()
  else
    socket:close()
  end
  if problem then
    wire.fail(exchange, explain(problem))
  end
end

---@param cancel tributary.Cancellation
local function await_cancellation(cancel)
  while not cancel.cancelled do
    ngx.sleep(CANCEL_POLL_SECONDS)
  end
end

---@type tributary.Driver
local cosockets = {
  send = function(_, exchange, link, call)
    if not call.cancel then
      return attempt(exchange, link)
    end
    local worker = ngx.thread.spawn(attempt, exchange, link)
    local watcher = ngx.thread.spawn(await_cancellation, call.cancel)
    local returned, problem = ngx.thread.wait(worker, watcher)
    ngx.thread.kill(worker)
    ngx.thread.kill(watcher)
    if not returned then
      error(problem, 0)
    end
  end,

  sleep = function(_, seconds, call)
    ngx.sleep(math.min(math.max(seconds, 0.001), call.cancel and CANCEL_POLL_SECONDS or 3600))
  end,
}

---@param may_block boolean?
---@return tributary.Driver? driver, string? obstacle
function nginx.find_driver(may_block)
  local phase = ngx.get_phase()
  if phase == "init" then
    return blocking.closing
  elseif may_block or phase == "init_worker" then
    return blocking.keeping
  elseif not COSOCKET_PHASES[phase] then
    return nil,
      "nginx has no cosockets in the " .. phase .. " phase, and blocking would stall the worker"
  elseif not core.is_yieldable() then
    return nil, "this place in a request cannot yield (a module's top level, or a callback from C)"
  end
  return cosockets
end

return nginx
