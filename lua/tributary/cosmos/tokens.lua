-- Entra ID tokens from the user's provider. One call asks it, and the others wait for that answer.
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local Line = require("tributary.driver.line")

---@alias tributary.TokenProvider fun(scope: string, options: tributary.CallOptions): string?, number|string, tributary.Failure?

---@class tributary.Tokens
---@field private account tributary.core.Account
---@field private provider tributary.TokenProvider
---@field private scope string
---@field private logger tributary.Logger
---@field private lines table<any, tributary.Line>
---@field private answers integer
---@field private problem string? the last answer's
---@field private renew_from number
local Tokens = {}
Tokens.__index = Tokens

local PAUSE_AFTER_FAILURE_SECONDS = 5

-- No lifetime is this long, and no date this early.
local SMALLEST_DATE = 1e9

---@param account tributary.core.Account
---@param provider tributary.TokenProvider
---@param origin string
---@param logger tributary.Logger
---@return tributary.Tokens
function Tokens.new(account, provider, origin, logger)
  return setmetatable({
    account = account,
    provider = provider,
    scope = origin:gsub(":%d+$", "") .. "/.default",
    logger = logger,
    lines = {},
    answers = 0,
    renew_from = 0,
  }, Tokens)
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
---@return [any]? raised
function Tokens:ask(call)
  local returned, token, expiry = pcall(self.provider, self.scope, call:inner_options())
  self.problem = not returned and "it raised an error" or self:accept(token, expiry)
  -- A provider that ended with its caller has told the others nothing: one of them asks.
  self.answers = self.answers + (call:is_over() and 0 or 1)
  return not returned and { token } or nil
end

---Starts a renewal beside the calls, while the token is still good.
---@param call tributary.Call
function Tokens:renew_if_due(call)
  local usable, is_due = self.account:credential_state()
  if not usable or not is_due or core.now() < self.renew_from then
    return
  end
  local own = Call.begin({ blocking = call.blocking })
  self.renew_from = own.deadline
  call:driver():detach(function()
    Line.of(self.lines, 1, own):run(own, function()
      self:ask(own)
    end)
    self.renew_from = self.problem and core.now() + PAUSE_AFTER_FAILURE_SECONDS or 0
    if self.problem then
      self.logger:warn("token_provider failed, so the current token stays in use: " .. self.problem)
    end
  end)
end

---Leaves the account with a usable token, or ends the exchange.
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Tokens:provide(exchange, call)
  local answers, raised = self.answers, nil
  Line.of(self.lines, 1, call):run(call, function()
    if answers == self.answers and not self.account:credential_state() then
      raised = self:ask(call)
    end
  end)

  -- Once a write may have been applied, the caller must hear that before anything else.
  if raised and exchange:report().attempts == 0 then
    error(raised[1], 0)
  elseif self.problem and not self.account:credential_state() and not call:is_over() then
    exchange:interrupt("unauthorized", "token_provider gave no token: " .. self.problem)
  end
end

return Tokens
