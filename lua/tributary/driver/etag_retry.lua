-- The ETag cycle: read afresh, decide again, and write only if nothing has changed since.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

local etag_retry = {}

etag_retry.DEFAULT_MAX_ATTEMPTS = 3
etag_retry.OPTIONS =
  Call.options({ max_attempts = "positive", session_token = "string", resend = "boolean" })

local LOST_RACE = {}
local LONGEST_BACKOFF = 10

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

---The jittered pause after the given attempt. Where nothing can wait, as in a phase that only
---SQLite can serve, there is none.
---@param call tributary.Call
---@param attempt integer
function etag_retry.pause(call, attempt)
  if call:find_driver() then
    call:sleep(math.min(core.backoff(math.min(attempt - 1, LONGEST_BACKOFF)), call:remaining()))
  end
end

---What a user's function returned, as a result of the library.
---@return any value, string? message, tributary.Failure? failure
function etag_retry.decision(value, message, failure)
  if value == nil and message == nil then
    check.misuse(
      "the callback returned nothing: return the new value, false to decline, or nil and a message"
    )
  elseif value == nil then
    return failures.adopt("invalid_operation", message, failure)
  elseif value == false and message ~= nil then
    return false, message
  end
  return value
end

---What a guarded write returned, as the result of an attempt.
---@return any value, string? message, tributary.Failure? failure
function etag_retry.written(value, message, failure)
  if etag_retry.lost_race(failure) then
    return LOST_RACE, message, failure
  elseif failure then
    return nil, message, failure
  end
  return value
end

---@param attempts integer
---@param last tributary.Failure
---@return nil, string message, tributary.Failure failure
function etag_retry.exhausted(attempts, last)
  return failures.new(
    "concurrency",
    ("another writer came first in each of %d attempts, and nothing was changed"):format(attempts),
    last
  )
end

---Repeats `attempt` while it ends with a lost race, which it tells by returning etag_retry.written.
---@param call tributary.Call
---@param max_attempts number?
---@param attempt fun(): any, string?, tributary.Failure?
---@return any ...
function etag_retry.run(call, max_attempts, attempt)
  local number = 0
  while true do
    number = number + 1
    local results = tables.pack(attempt())
    if results[1] ~= LOST_RACE then
      return tables.spread(results)
    elseif number == (max_attempts or etag_retry.DEFAULT_MAX_ATTEMPTS) then
      return etag_retry.exhausted(number, results[3])
    end
    etag_retry.pause(call, number)
    if call:is_over() then
      return call:ending("while other writers kept coming first")
    end
  end
end

return etag_retry
