-- The ETag cycle: read afresh, decide again, and write only if nothing has changed since.
local Backoff = require("tributary.driver.backoff")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")

local etag_retry = {}

etag_retry.OPTIONS =
  Call.options({ max_attempts = "positive", session_token = "string", resend = "boolean" })

local DEFAULT_MAX_ATTEMPTS = 3
local LOST_RACE = {}

---Whether a guarded write was turned down because another came first. A write whose own first try
---may have been that other is `outcome_unknown`, and is never counted here.
---@param failure tributary.Failure?
---@return boolean
function etag_retry.lost_race(failure)
  return failure ~= nil
    and (
      failure.code == "conflict"
      or failure.code == "precondition_failed"
      or (failure.code == "not_found" and failure.reason == "item")
    )
end

---What a user's function made of `given`. For a table, `true` means "as I have changed it".
---@param given any
---@return any value false if it declined
---@return any refusal its failure, or its words for declining
function etag_retry.decision(given, value, message, failure)
  if value == nil and message == nil then
    check.misuse(
      "the callback returned nothing: return the new value, false to decline, or nil and a message"
    )
  elseif value == nil then
    return nil, failures.adopt("invalid_operation", message, failure)
  elseif value == false then
    return false, message
  end
  return value == true and type(given) == "table" and given or value
end

---A public call's results, where a user's function may have declined.
---@param value any
---@param refusal any
---@return any value, string? message, tributary.Failure? failure
function etag_retry.result(value, refusal)
  if value == false and refusal ~= nil then
    return false, refusal
  end
  return failures.result(value, refusal)
end

---What a guarded write returned, as the result of an attempt.
---@param value any
---@param failure tributary.Failure?
---@return any value, tributary.Failure? failure
function etag_retry.written(value, failure)
  if failure then
    return etag_retry.lost_race(failure) and LOST_RACE or nil, failure
  end
  return value
end

---Repeats `attempt` while it ends with a lost race, which it tells by returning `written`.
---@param call tributary.Call
---@param max_attempts number?
---@param attempt fun(number: integer): any, tributary.Failure?
---@return any value, tributary.Failure? failure
function etag_retry.run(call, max_attempts, attempt)
  call.hedge = false -- a stale read would cost an attempt, or have the change declined
  for number in Backoff.WRITES:attempts(call) do
    local value, failure = attempt(number)
    if value ~= LOST_RACE then
      return value, failure
    elseif number == (max_attempts or DEFAULT_MAX_ATTEMPTS) then
      local text = "another writer came first in each of %d attempts, and nothing was changed"
      return nil, failures.new("concurrency", text:format(number), failure)
    end
  end
  return nil, call:ending("while other writers kept coming first")
end

return etag_retry
