-- A client's way to its account. Every request of the library runs through `send`.
local core = require("tributary.core")
local logger = require("tributary.support.logger")
local sessions = require("tributary.cosmos.sessions")
local tables = require("tributary.support.tables")
local Tokens = require("tributary.cosmos.tokens")

---@class tributary.Link
---@field account tributary.core.Account
---@field origin string
---@field transfer tributary.core.Transfer for the blocking driver
---@field curl tributary.core.Connection
---@field curl_only string? why cosockets cannot serve this client
---@field retry tributary.RetryPolicy
---@field logger tributary.Logger
---@field private tokens tributary.Tokens?
---@field private session_store table?
---@field private on_request function?
local Link = {}
Link.__index = Link

---@param options tributary.ClientOptions
---@return string?
local function curl_only(options)
  if options.proxy then
    return "nginx's cosockets cannot use the `proxy` option"
  elseif options.ca_file then
    return "nginx's cosockets cannot use `ca_file`: name the file in `lua_ssl_trusted_certificate`, and in `blocking_ca_file` for the init phases"
  end
end

---@param account tributary.core.Account
---@param options tributary.ClientOptions
---@return tributary.Link
function Link.new(account, options)
  local origin, skip_verification = account:describe()
  local log = options.logger or logger.default
  return setmetatable({
    account = account,
    origin = origin,
    transfer = core.transfer(),
    curl = {
      verify_tls = options.verify_tls or (options.verify_tls == nil and not skip_verification),
      ca_file = options.ca_file or options.blocking_ca_file,
      proxy = options.proxy,
    },
    curl_only = curl_only(options),
    retry = tables.merge(core.default_retry, options.retry),
    logger = log,
    tokens = options.token_provider and Tokens.new(account, options.token_provider, origin, log),
    session_store = options.session_store,
    on_request = options.on_request,
  }, Link)
end

---@private
---@param exchange tributary.core.Exchange
---@param driver tributary.Driver
---@param call tributary.Call
function Link:drive(exchange, driver, call)
  while true do
    if call:is_cancelled() then
      exchange:interrupt("cancelled", "the call was cancelled")
    end
    local action, seconds = exchange:advance()
    if action == "send" then
      driver:send(exchange, self, call)
    elseif action == "finish" then
      return
    elseif action == "wait" then
      driver:sleep(seconds, call)
    else
      self.tokens:refresh(exchange, call)
    end
  end
end

---An observer's error must not hide how a write ended, so it is only logged.
---@private
---@param report table
---@param ... any the results, which are passed on
function Link:observe(report, ...)
  local returned, problem = pcall(self.on_request, report)
  if not returned then
    self.logger:error("on_request failed: " .. tostring(problem))
  end
  return ...
end

---Runs one exchange. An absent item is a `not_found` failure whose first value is false.
---@param call tributary.Call
---@param request tributary.core.Request
---@param retry? tributary.RetryPolicy in place of the client's
---@return any result, any continuation_or_message, tributary.Failure? failure
function Link:send(call, request, retry)
  local driver = call:driver()
  local exchange, message, failure =
    core.exchange(self.account, request, retry or self.retry, call.deadline)
  if not exchange then
    return nil, message, failure
  end
  local shared = request.container and self.session_store
  if shared then
    sessions.fetch(shared, self.origin, request.container)
  end
  self:drive(exchange, driver, call)
  if shared then
    sessions.publish(shared, self.origin, request.container)
  end
  if self.on_request then
    return self:observe(exchange:report(), exchange:finish(request))
  end
  return exchange:finish(request)
end

function Link:close()
  self.account:close()
  self.transfer:close()
end

return Link
