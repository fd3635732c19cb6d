-- Entra ID tokens from the user's provider. One call asks it, and the others wait for that answer.
local core = require("tributary.core")
local failures = require("tributary.support.failure")

---@alias tributary.TokenProvider fun(scope: string, options: tributary.CallOptions): string?, number|string

---One question to the provider.
---@class tributary.TokenRequest
---@field deadline number the asker's; nginx can drop a request, and the others must not wait for ever
---@field answered boolean?
---@field problem string?

---@class tributary.Tokens
---@field private account tributary.core.Account
---@field private provider tributary.TokenProvider
---@field private scope string
---@field private logger tributary.Logger
---@field private request tributary.TokenRequest?
---@field private quiet_until number
local Tokens = {}
Tokens.__index = Tokens

local POLL_SECONDS = 0.01
local PAUSE_AFTER_FAILURE_SECONDS = 5
-- No lifetime is this long, and no date this early.
local SMALLEST_DATE = 1e9

---@param account tributary.core.Account
---@param provider tributary.TokenProvider
---@param origin string
---@param logger tributary.Logger
---@return tributary.Tokens
function Tokens.new(account, provider, origin, logger)
  local scope = origin:gsub(":%d+$", "") .. "/.default"
  return setmetatable(
    { account = account, provider = provider, scope = scope, logger = logger, quiet_until = 0 },
    Tokens
  )
end

---@private
---@param token any
---@param expiry any
---@return string? problem
function Tokens:accept(token, expiry)
  if not token then
    return tostring(expiry or "it returned nothing")
  end
  expiry = tonumber(expiry)
  if type(token) ~= "string" or not expiry or not core.is_whole(math.floor(expiry)) then
    return "it must return the token, and its expiry in Unix seconds or its lifetime in seconds"
  end
  local _, _, failure =
    self.account:set_token(token, math.floor(expiry) + (expiry < SMALLEST_DATE and os.time() or 0))
  return failure and failures.text(failure)
end

---@private
---@param call tributary.Call
---@return tributary.TokenRequest request, [any]|false raised
function Tokens:ask(call)
  local request = { deadline = call.deadline }
  self.request = request
  local returned, token, expiry = pcall(self.provider, self.scope, call:inner_options())
  -- A provider that was cancelled with its caller has told the others nothing: one of them asks.
  request.deadline = 0
  request.problem = not returned and "it raised an error" or self:accept(token, expiry)
  request.answered = not call:is_cancelled()
  if request.problem then
    self.quiet_until = core.now() + PAUSE_AFTER_FAILURE_SECONDS
  end
  return request, not returned and { token }
end

---Leaves the account with a usable token, or ends the exchange.
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Tokens:refresh(exchange, call)
  local usable = self.account:has_usable_token()
  local request, raised = self.request, nil
  local is_open = request ~= nil and core.now() < request.deadline
  if usable and (is_open or core.now() < self.quiet_until) then
    return
  end
  if is_open then
    ---@cast request -nil
    while core.now() < request.deadline do
      if not call:sleep(math.min(POLL_SECONDS, call:remaining())) or call:remaining() == 0 then
        return
      end
    end
    if not request.answered then
      return self:refresh(exchange, call)
    end
  else
    request, raised = self:ask(call)
  end

  -- Once a write may have been applied, the caller must hear that before anything else.
  if raised and exchange:report().attempts == 0 then
    error(raised[1], 0)
  elseif request.problem and self.account:has_usable_token() then
    self.logger:warn(
      "token_provider failed, so the current token stays in use: " .. request.problem
    )
  elseif request.problem and not call:is_cancelled() then
    exchange:interrupt("unauthorized", "token_provider gave no token: " .. request.problem)
  end
end

return Tokens
