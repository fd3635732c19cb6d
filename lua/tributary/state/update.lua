-- The ETag cycle: read afresh, decide again, and write only if nothing has changed since.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")

local update = {}

local DEFAULT_MAX_ATTEMPTS = 3

update.OPTIONS = Call.options({ max_attempts = "positive" })

---Whether a guarded write was turned down because another came first. A write whose own first try
---may have been that other is `outcome_unknown`, and is never counted here.
---@param stored any false when the item has been deleted
---@param failure tributary.Failure?
---@return boolean
function update.lost_race(stored, failure)
  return failure ~= nil
    and (stored == false or failure.code == "conflict" or failure.code == "precondition_failed")
end

---The jittered pause after the given attempt. Where nothing can wait, as in a phase that only
---SQLite can serve, there is none.
---@param call tributary.Call
---@param attempt integer
function update.pause(call, attempt)
  if call:find_driver() then
    call:sleep(math.min(core.backoff(attempt - 1), call:remaining()))
  end
end

---@return any value, string? message, tributary.Failure? failure
local function decision(value, message, failure)
  if value == nil and message == nil then
    check.misuse(
      "the callback returned nothing: return the new value, false to decline, or nil and a message"
    )
  elseif value == nil then
    return failures.adopt("invalid_operation", message, failure)
  end
  return value
end

---@param fn function the user's
---@param options table?
---@param read fun(call: tributary.Call): any, string?, tributary.Failure? the value and its etag, or a failure
---@param write fun(call: tributary.Call, value: any, etag: string?): any, string?, tributary.Failure?
---@param kinds? table<string, string> of the options, when there are more than update.OPTIONS
---@return any stored, string? message, tributary.Failure? failure
function update.run(fn, options, read, write, kinds)
  check.argument(fn, "function", "fn")
  local call, given = Call.begin(options, kinds or update.OPTIONS)
  local max_attempts = given.max_attempts or DEFAULT_MAX_ATTEMPTS
  for attempt = 1, max_attempts do
    local current, etag, unread = read(call)
    if unread then
      return nil, unread.message, unread
    end
    local value, reason, refusal = decision(fn(current))
    if not value then
      return value, reason, refusal
    end
    local stored, message, failure = write(call, value, etag)
    if not failure then
      return stored
    elseif not update.lost_race(stored, failure) then
      return nil, message, failure
    elseif attempt == max_attempts then
      return failures.new(
        "concurrency",
        ("another writer came first in each of %d attempts, and nothing was changed"):format(
          attempt
        ),
        failure
      )
    end
    update.pause(call, attempt)
  end
end

return update
