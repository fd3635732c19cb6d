-- A client's secret when a function supplies it: an Entra ID token, or an account key. One call
-- asks, the others wait for that answer, and all share the pause after a failure.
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
---@field private max_retries number
---@field private answers integer
---@field private failure tributary.Failure? the last answer's
---@field private failures_in_a_row integer that all pass, or all do not
---@field private quiet_until number
---@field private renewing_until number
---@field private replacements integer of secrets that the account rejected, in a row
---@field private no_replacement_until number until then, a secret that the account rejects is not replaced
local Secrets = {}
Secrets.__index = Secrets

-- Calls wait out an outage, so its pauses stay short. After a refusal they fail at once.
local IN_AN_OUTAGE, AFTER_REFUSAL = Backoff.new(0.25, 2), Backoff.new(1, 10)
local AFTER_FAILED_RENEWAL = Backoff.new(10, 60)
local LONGEST_RETRY_AFTER, RENEWAL_SECONDS = 300, 10
-- A secret that served for this long was good, and its rejection starts a new count.
local PROVEN_SECONDS = 60
-- Reasons for `unavailable` that waiting does not mend.
local LASTING = { certificate = true, no_identity_service = true, no_token = true }

---@param failure tributary.Failure?
---@return boolean
local function is_transient(failure)
  return failure ~= nil and failure.code == "unavailable" and not LASTING[failure.reason]
end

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
      max_retries = options.retry and options.retry.max_retries or math.huge,
      answers = 0,
      failures_in_a_row = 0,
      quiet_until = 0,
      renewing_until = 0,
      replacements = 0,
      no_replacement_until = 0,
    }, Secrets)
end

---@return table
function Secrets:identity()
  return self.source.identity
end

---@private
---@param failure tributary.Failure
function Secrets:pause_after(failure)
  local is_alike = is_transient(failure) == is_transient(self.failure)
  self.failures_in_a_row = is_alike and self.failures_in_a_row + 1 or 1
  local backoff = is_transient(failure) and IN_AN_OUTAGE or AFTER_REFUSAL
  local asked_for = math.min(failure.retry_after or 0, LONGEST_RETRY_AFTER)
  self.quiet_until = now() + math.max(backoff:delay(self.failures_in_a_row), asked_for)
end

---One rejection may be a rotation. When the replacement is rejected too, more are unlikely to help.
---@private
function Secrets:count_replacement()
  local earlier = now() < self.no_replacement_until + PROVEN_SECONDS and self.replacements or 0
  self.replacements = earlier + 1
  self.no_replacement_until = now() + (earlier > 0 and AFTER_REFUSAL:delay(earlier) or 0)
end

---@private
---@param call tributary.Call
---@return [any]? raised
function Secrets:ask(call)
  local _, _, was_rejected = self.account:credential_state()
  local returned, failure = pcall(self.source.fetch, call)
  local raised = not returned and { failure } or nil
  if raised then
    failure = failures.new("unauthorized", self.source.name .. " raised an error")
  elseif failure and call:is_over() then
    return nil -- it ended with its caller, and has told the others nothing
  elseif failure then
    self:pause_after(failure)
  else
    self.failures_in_a_row, self.quiet_until = 0, 0
    if was_rejected then
      self:count_replacement()
    end
  end
  self.answers, self.failure = self.answers + 1, failure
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
  self.renewing_until = own.deadline + AFTER_FAILED_RENEWAL:delay(1)
  driver:detach(function()
    local answers = self.answers
    self.asking:run(self, own, function()
      return answers == self.answers
    end, function()
      self:ask(own)
    end)
    local problem = answers == self.answers and "it gave no answer in time"
      or self.failure and failures.text(self.failure)
    self.renewing_until = problem
        and now() + AFTER_FAILED_RENEWAL:delay(math.max(self.failures_in_a_row, 1))
      or 0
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

---Whether a call that has met so many failures waits for another answer.
---@private
---@param call tributary.Call
---@param failed integer
---@return boolean
function Secrets:is_worth_waiting(call, failed)
  return is_transient(self.failure)
    and failed <= self.max_retries
    and math.max(self.quiet_until, now()) < call.deadline
end

---Leaves the account with a usable secret, or ends the exchange, unless the call has ended by itself.
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Secrets:provide(exchange, call)
  if now() < self.no_replacement_until then
    self.account:clear_rejection()
  end
  -- A failure whose pause still runs counts as this call's first.
  local before = self.answers - (now() < self.quiet_until and 1 or 0)
  while not self.account:credential_state() and not call:is_cancelled() do
    local answers, failure = self.answers, self.failure
    if answers == before and call:is_over() or answers > before and not failure then
      return
    elseif failure and answers > before and not self:is_worth_waiting(call, answers - before) then
      local source = self.source
      exchange:interrupt(
        failure.code,
        ("%s gave no %s: %s"):format(source.name, source.noun, failures.text(failure))
      )
      return
    elseif now() < self.quiet_until then
      call:sleep(self.quiet_until - now())
    end
    local is_needed = answers == self.answers and not call:is_over()
    if is_needed and exchange:advance() == "finish" then
      return -- the client was closed meanwhile
    end
    local raised = is_needed and self:await_answer(call)
    -- Once a write may have been applied, the caller must hear that before anything else.
    if raised and exchange:report().attempts == 0 then
      error(raised[1], 0)
    end
  end
end

return Secrets
