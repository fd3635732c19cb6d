-- A way to reach servers: TLS, a proxy, and a pool of sockets that every driver draws on.
local core = require("tributary.core")

local now = core.now

---@class tributary.ConnectionOptions
---@field verify_tls? boolean
---@field ca_file? string
---@field blocking_ca_file? string
---@field proxy? string "" for none, whatever the environment says

---@class tributary.Connection
---@field native tributary.core.Connection
---@field multi tributary.core.Multi for the blocking driver
---@field uses_tls boolean
---@field verify_tls boolean
---@field curl_only string? why cosockets cannot serve it
---@field retired_at number when its sockets were last given up
local Connection = {}
Connection.__index = Connection

-- A shorter silence is more likely a short deadline than a dead socket.
local TELLING_SILENCE_SECONDS = 0.25

---@param options tributary.ConnectionOptions
---@return string?
local function curl_only(options)
  if (options.proxy or "") ~= "" then
    return "nginx's cosockets cannot use the `proxy` option"
  elseif options.ca_file then
    return "nginx's cosockets cannot use `ca_file`: name the file in `lua_ssl_trusted_certificate`, and in `blocking_ca_file` for the init phases"
  end
end

---@param origin string of the first server that it is for
---@param options tributary.ConnectionOptions
---@return tributary.Connection
function Connection.new(origin, options)
  local verify_tls = options.verify_tls ~= false
  return setmetatable({
    native = core.connection({
      verify_tls = verify_tls,
      ca_file = options.ca_file or options.blocking_ca_file,
      proxy = options.proxy,
    }),
    multi = core.multi(),
    uses_tls = origin:find("^https:") ~= nil,
    verify_tls = verify_tls,
    curl_only = curl_only(options),
    retired_at = 0,
  }, Connection)
end

---No socket that is open now serves another request.
function Connection:retire()
  self.retired_at = now()
  self.native:retire()
end

---Whatever silenced or cut one socket, such as a NAT that forgot it, has probably done the same to
---its idle siblings, and each would cost another attempt. A read that lost to its hedge was only slow.
---@param attempt tributary.core.Attempt
---@param call tributary.Call
---@return boolean? stayed_in_queue
function Connection:send(attempt, call)
  local stayed_in_queue = call:driver():send(attempt, self, call)
  local unanswered_since, was_cut = attempt:finish_sending()
  if
    unanswered_since
    and unanswered_since >= self.retired_at
    and (was_cut or now() - unanswered_since >= TELLING_SILENCE_SECONDS)
    and not (call.is_racing and call:is_cancelled())
  then
    self:retire()
  end
  return stayed_in_queue
end

---It can be used again afterwards.
function Connection:close()
  self.multi:close()
  self.native:retire()
end

return Connection
