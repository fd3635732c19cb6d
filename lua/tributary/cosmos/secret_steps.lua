-- What a call that needs a secret does next. It does no I/O and reads no clock; secrets.lua acts.
local Backoff = require("tributary.driver.backoff")

---@class tributary.SecretFacts
---@field now number
---@field deadline number
---@field is_cancelled boolean
---@field is_usable boolean the account has a secret
---@field is_asking boolean a request is under way, and this call can wait for it
---@field answers integer how many the source has given while this call has waited
---@field failure tributary.Failure? the last of those, if it failed
---@field max_retries number
---@field quiet_until number the source is not asked before then

local secret_steps = {}

-- Calls wait out an outage, so its pauses stay short. After a refusal they fail at once.
local IN_AN_OUTAGE, AFTER_REFUSAL = Backoff.new(0.25, 2), Backoff.new(1, 10)
local LONGEST_RETRY_AFTER = 300
-- A failure with one of these reasons is `unavailable`, but another request would fail the same way.
local LASTING = { certificate = true, no_identity_service = true, no_token = true }

---@param failure tributary.Failure?
---@return boolean
function secret_steps.is_transient(failure)
  return failure ~= nil and failure.code == "unavailable" and not LASTING[failure.reason]
end

---@param failure tributary.Failure
---@param in_a_row integer
---@return number seconds until the source is asked again
function secret_steps.pause_after(failure, in_a_row)
  local backoff = secret_steps.is_transient(failure) and IN_AN_OUTAGE or AFTER_REFUSAL
  return math.max(backoff:delay(in_a_row), math.min(failure.retry_after or 0, LONGEST_RETRY_AFTER))
end

---@param facts tributary.SecretFacts
---@return boolean
local function may_retry(facts)
  return secret_steps.is_transient(facts.failure)
    and facts.answers <= facts.max_retries
    and facts.quiet_until < facts.deadline
end

---@param facts tributary.SecretFacts
---@return "return"|"give_up"|"join"|"pause"|"ask"
function secret_steps.next_step(facts)
  if facts.is_cancelled then
    return "return"
  elseif facts.now >= facts.deadline then
    return "give_up"
  elseif facts.is_usable then
    return "return"
  elseif facts.answers > 0 and not facts.failure then
    return "return" -- the new secret has been rejected already, so the exchange starts over
  elseif facts.failure and not may_retry(facts) then
    return "give_up"
  elseif facts.is_asking then
    return "join"
  elseif facts.now < facts.quiet_until then
    return "pause"
  end
  return "ask"
end

return secret_steps
