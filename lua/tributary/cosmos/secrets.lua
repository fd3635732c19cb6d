-- A client's secret when a function supplies it: an Entra ID token, or an account key. One request
-- serves all the calls that wait, and all share the pause after a failure.
local Backoff = require("tributary.driver.backoff")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local secret_steps = require("tributary.cosmos.secret_steps")
local sign_in = require("tributary.cosmos.sign_in")

local now = core.now

---One request to the source.
---@class tributary.SecretRequest
---@field call tributary.Call its own
---@field driver tributary.Driver
---@field ended tributary.Event
---@field is_tied boolean? it ends when the call that made it does
---@field is_answered boolean?
---@field raised [any]? what the source raised

---@class tributary.Secrets
---@field private account tributary.core.Account
---@field private source tributary.SecretSource
---@field private logger tributary.Logger
---@field private request tributary.SecretRequest? the one under way
---@field private max_retries number
---@field private answers integer
---@field private failure tributary.Failure? the last answer's
---@field private failures_in_a_row integer it starts again when they turn from transient to lasting, or back
---@field private quiet_until number
---@field private renewing_until number
---@field private replacements integer of secrets that the account rejected, in a row
---@field private no_replacement_until number until then, a secret that the account rejects stays in use
local Secrets = {}
Secrets.__index = Secrets

local AFTER_REJECTION, AFTER_FAILED_RENEWAL = Backoff.new(1, 10), Backoff.new(10, 60)
local REQUEST_SECONDS = 10
-- A secret that served for this long was good, and its rejection starts a new count.
local PROVEN_SECONDS = 60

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

---One rejection may be a rotation. When the replacement is rejected too, more are unlikely to help.
---@private
function Secrets:count_replacement()
  local earlier = now() < self.no_replacement_until + PROVEN_SECONDS and self.replacements or 0
  self.replacements = earlier + 1
  self.no_replacement_until = now() + (earlier > 0 and AFTER_REJECTION:delay(earlier) or 0)
end

---@private
---@param failure tributary.Failure?
---@param was_rejected boolean
function Secrets:note_answer(failure, was_rejected)
  if failure then
    local is_alike = secret_steps.is_transient(failure) == secret_steps.is_transient(self.failure)
    self.failures_in_a_row = is_alike and self.failures_in_a_row + 1 or 1
    self.quiet_until = now() + secret_steps.pause_after(failure, self.failures_in_a_row)
  else
    self.failures_in_a_row, self.quiet_until = 0, 0
    if was_rejected then
      self:count_replacement()
    end
  end
  self.answers, self.failure = self.answers + 1, failure
end

---@private
---@param driver tributary.Driver
---@param options tributary.CallOptions
---@return tributary.SecretRequest
function Secrets:new_request(driver, options)
  self.request = { call = Call.begin(options), driver = driver, ended = Event.new() }
  return self.request
end

---@private
---@param request tributary.SecretRequest
function Secrets:perform(request)
  local call, _, _, was_rejected = request.call, self.account:credential_state()
  local returned, failure = pcall(self.source.fetch, call)
  if not returned then
    -- It counts as transient, or one error would fail every save of the next second.
    request.raised = { failure }
    self.logger:warn(("%s raised an error: %s"):format(self.source.name, tostring(failure)))
    failure = failures.new("unavailable", "it raised an error")
  end
  -- A request that was stopped, or whose time was another call's, says nothing about the source.
  local was_cut_short = call:is_cancelled()
    or (call:is_over() and (request.is_tied or self.request ~= request))
  if not (returned and failure and was_cut_short) then
    request.is_answered = true
    self:note_answer(failure, was_rejected)
  end
  if self.request == request then
    self.request = nil
  end
  request.ended:set()
end

---@private
---@param request tributary.SecretRequest
function Secrets:renew(request)
  self:perform(request)
  if request.is_answered and not self.failure then
    self.renewing_until = 0
    return
  end
  self.renewing_until = now() + AFTER_FAILED_RENEWAL:delay(math.max(self.failures_in_a_row, 1))
  if request.is_answered then
    local problem = failures.text(self.failure)
    self.logger:warn("renewal failed, so the current token stays in use: " .. problem)
  end
end

---Starts a renewal beside the calls, while the token is still good. Nothing runs beside a script,
---so there it follows the request.
---@param call tributary.Call
function Secrets:renew_if_due(call)
  local usable, is_due = self.account:credential_state()
  if not usable or not is_due or now() < math.max(self.renewing_until, self.quiet_until) then
    return
  end
  local driver = call:driver()
  local request = self:new_request(driver, { blocking = call.blocking, timeout = REQUEST_SECONDS })
  self.renewing_until = request.call.deadline + AFTER_FAILED_RENEWAL:delay(1)
  driver:detach(bind(Secrets.renew, self, request), not driver.is_brief)
end

---Where work can go on in the background, the request outlives its caller: calls with deadlines
---shorter than the source's latency would otherwise never get a secret.
---@private
---@param call tributary.Call
---@return tributary.SecretRequest
function Secrets:ask(call)
  local driver, seconds = call:driver(), call:remaining()
  if driver.blocks or driver.is_brief then
    local request = self:new_request(
      driver,
      { timeout = seconds, cancel = call.cancel, blocking = call.blocking }
    )
    request.is_tied = true
    self:perform(request)
    return request
  end
  local request =
    self:new_request(driver, { timeout = math.max(seconds, REQUEST_SECONDS), upkeep = true })
  driver:detach(bind(Secrets.perform, self, request), true)
  return request
end

---A request on another driver might not run while this call waits, and one past its deadline may
---never end.
---@private
---@param call tributary.Call
---@return boolean
function Secrets:can_join(call)
  local request, driver = self.request, call:driver()
  return request ~= nil
    and request.driver == driver
    and not driver.blocks
    and now() < request.call.deadline
end

---@param request tributary.SecretRequest
---@param call tributary.Call
local function await(request, call)
  local due = math.min(call.deadline, request.call.deadline)
  while not request.ended.is_set and not call:is_cancelled() and now() < due do
    request.driver:wait(request.ended, due, call)
  end
end

---@private
---@param call tributary.Call
---@param earlier_answers integer
---@return tributary.SecretFacts
function Secrets:facts_for(call, earlier_answers)
  local answers = self.answers - earlier_answers
  return {
    now = now(),
    deadline = call.deadline,
    is_cancelled = call:is_cancelled(),
    is_usable = self.account:credential_state(),
    is_asking = self:can_join(call),
    answers = answers,
    failure = answers > 0 and self.failure or nil,
    max_retries = self.max_retries,
    quiet_until = self.quiet_until,
  }
end

---@private
---@param exchange tributary.core.Exchange
---@param failure tributary.Failure?
function Secrets:give_up(exchange, failure)
  local words = ("%s gave no %s"):format(self.source.name, self.source.noun)
  if failure then
    exchange:interrupt(failure.code, words .. ": " .. failures.text(failure))
  else
    exchange:interrupt("unavailable", words .. " before the call's deadline")
  end
end

---Leaves the account with a usable secret, or ends the exchange, unless the call is cancelled.
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Secrets:provide(exchange, call)
  if now() < self.no_replacement_until then
    self.account:clear_rejection()
  end
  -- A call that arrives in the pause after a failure takes that failure as its own first answer.
  local earlier_answers = self.answers - (now() < self.quiet_until and 1 or 0)
  while true do
    local facts = self:facts_for(call, earlier_answers)
    local step = secret_steps.next_step(facts)
    if step == "return" then
      return
    elseif step == "give_up" then
      return self:give_up(exchange, facts.failure)
    elseif step == "join" then
      await(self.request, call)
    elseif step == "pause" then
      call:sleep(self.quiet_until - now())
    elseif exchange:advance() == "finish" then
      return -- the client was closed meanwhile
    else
      local request = self:ask(call)
      await(request, call)
      -- Once a write may have been applied, the caller must hear that before anything else.
      if request.raised and exchange:report().attempts == 0 then
        error(request.raised[1], 0)
      end
    end
  end
end

return Secrets
