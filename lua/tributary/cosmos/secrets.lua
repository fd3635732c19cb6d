-- A client's secret when a function supplies it: an Entra ID token, or an account key. One call
-- asks, the others wait for that answer, and all share the back-off after a failure.
local Backoff = require("tributary.driver.backoff")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local sign_in = require("tributary.cosmos.sign_in")
local SingleFlight = require("tributary.driver.single_flight")

local now = core.now

---@class tributary.Secrets
---@field private account tributary.core.Account
---@field private source tributary.SecretSource
---@field private logger tributary.Logger
---@field private asking tributary.SingleFlight
---@field private answers integer
---@field private failure tributary.Failure? the last answer's
---@field private failures_in_a_row integer
---@field private quiet_until number
---@field private renewing_until number
local Secrets = {}
Secrets.__index = Secrets

local BACKOFF, LONGEST_RETRY_AFTER = Backoff.new(0.25, 30), 300
-- A call waits out short pauses, for so many answers. During a longer one it fails at once.
local TRIES, LONGEST_WAIT = 3, 2
local RENEWAL_SECONDS, PAUSE_AFTER_REFUSED_RENEWAL = 10, 5

---@param account tributary.core.Account
---@param options tributary.ClientOptions
---@param origin string
---@param logger tributary.Logger
---@return tributary.Secrets?
function Secrets.new(account, options, origin, logger)
  local source = sign_in.source(account, options, origin)
  return source
    and setmetatable({
      account = account,
      source = source,
      logger = logger,
      asking = SingleFlight.new(),
      answers = 0,
      failures_in_a_row = 0,
      quiet_until = 0,
      renewing_until = 0,
    }, Secrets)
end

---@return table
function Secrets:identity()
  return self.source.identity
end

---@private
---@param call tributary.Call
---@return [any]? raised
function Secrets:ask(call)
  local returned, failure = pcall(self.source.fetch, call)
  local raised = not returned and { failure } or nil
  if raised then
    failure = failures.new("unauthorized", self.source.name .. " raised an error")
  elseif failure and call:is_over() then
    return nil -- it ended with its caller, and has told the others nothing
  end
  self.answers, self.failure = self.answers + 1, failure
  self.failures_in_a_row = failure and self.failures_in_a_row + 1 or 0
  if failure and failure.code == "unavailable" then
    local asked_for = math.min(failure.retry_after or 0, LONGEST_RETRY_AFTER)
    self.quiet_until = now() + math.max(BACKOFF:delay(self.failures_in_a_row), asked_for)
  end
  return raised
end

---Starts a renewal beside the calls, while the token is still good. Nothing runs beside a script,
---so there it follows the request.
---@param call tributary.Call
function Secrets:renew_if_due(call)
  local usable, is_due = self.account:credential_state()
  if not usable or not is_due or now() < math.max(self.renewing_until, self.quiet_until) then
    return
  end
  local driver, own =
    call:driver(), Call.begin({ blocking = call.blocking, timeout = RENEWAL_SECONDS })
  self.renewing_until = own.deadline + PAUSE_AFTER_REFUSED_RENEWAL
  driver:detach(function()
    local answers = self.answers
    self.asking:run(self, own, function()
      return answers == self.answers
    end, function()
      self:ask(own)
    end)
    local problem = answers == self.answers and "it gave no answer in time"
      or self.failure and failures.text(self.failure)
    self.renewing_until = problem and now() + PAUSE_AFTER_REFUSED_RENEWAL or 0
    if problem and not own:is_cancelled() then
      self.logger:warn("renewal failed, so the current token stays in use: " .. problem)
    end
  end, not driver.is_brief)
end

---@private
---@param call tributary.Call
---@return [any]? raised
function Secrets:await_answer(call)
  local answers, raised = self.answers, nil
  self.asking:run(self, call, function()
    return answers == self.answers and not self.account:credential_state()
  end, function()
    raised = self:ask(call)
  end)
  return raised
end

---Leaves the account with a usable secret, or ends the exchange.
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Secrets:provide(exchange, call)
  for _ = 1, TRIES do
    local answers, pause = self.answers, self.failure and self.quiet_until - now() or 0
    if pause > math.min(LONGEST_WAIT, call:remaining()) then
      break
    elseif pause > 0 then
      call:sleep(pause)
    end
    local raised = answers == self.answers and self:await_answer(call)
    -- Once a write may have been applied, the caller must hear that before anything else.
    if raised and exchange:report().attempts == 0 then
      error(raised[1], 0)
    elseif not self.failure or call:is_over() or self.account:credential_state() then
      return
    elseif self.failure.code ~= "unavailable" then
      break
    end
  end
  exchange:interrupt(
    self.failure.code,
    self.source.name .. " gave no " .. self.source.noun .. ": " .. failures.text(self.failure)
  )
end

return Secrets
