-- Failures made in Lua. The core makes the same tables. A private function returns `value, failure`,
-- and `pass`, `fail` and `result` make the `nil, message, failure` of a public one.
local check = require("tributary.support.check")
local core = require("tributary.core")
local logger = require("tributary.support.logger")

---@class tributary.Diagnostic
---@field code string
---@field message string
---@field remediation string

---@class tributary.Failure
---@field code string
---@field message string starts with the code
---@field reason? string why, in one stable word
---@field status? integer
---@field substatus? integer
---@field activity_id? string
---@field request_charge? number
---@field retry_after? number
---@field attempts? integer
---@field removed? integer
---@field position? integer in a batch or a bulk
---@field result? tributary.BulkResult of a bulk that ended early
---@field entity_id? string
---@field key? tributary.SnapshotKey of a row that a feed could not decode
---@field diagnostics? tributary.Diagnostic[]

local failures = {}

-- docs/operations.md says what each means.
local CODES = {}
for code in
  ([[argument format corrupt configuration invalid_operation not_found conflict
  precondition_failed concurrency bad_request unauthorized forbidden too_large throttled unavailable
  timeout cancelled outcome_unknown]]):gmatch("%S+")
do
  CODES[code] = true
end

---@param code string
---@param text string
---@param details? table fields to carry over, such as another failure's; a reason goes with its code
---@return tributary.Failure
function failures.new(code, text, details)
  local failure = setmetatable({}, core.Failure)
  for name, value in pairs(details or {}) do
    failure[name] = value
  end
  if details and failures.is(details) and details.code ~= code then
    failure.reason = nil
  end
  failure.code = code
  failure.message = code .. ": " .. core.printable(text)
  return failure
end

---@param value any
---@return boolean
function failures.is(value)
  return getmetatable(value) == core.Failure
end

---The message without its code, to be quoted in another.
---@param failure tributary.Failure
---@return string
function failures.text(failure)
  return failure.message:sub(#failure.code + 3)
end

---The same as `fail`, for a user's provider or callback.
---@param code string
---@param text string
---@param details? table
---@return nil, string message, tributary.Failure failure
function failures.make(code, text, details)
  if not CODES[code] then
    check.unknown_name(code, CODES, "code")
  end
  check.argument(text, "string", "the message")
  check.optional(details, "table", "details")
  return failures.fail(code, text, details)
end

---@param failure tributary.Failure?
---@return nil, string message, tributary.Failure failure
function failures.pass(failure)
  ---@cast failure -nil
  return nil, failure.message, failure
end

---@param code string
---@param text string
---@param details? table
---@return nil, string message, tributary.Failure failure
function failures.fail(code, text, details)
  return failures.pass(failures.new(code, text, details))
end

---The failure if there is one, and else the value.
---@generic T
---@param value T
---@param failure tributary.Failure?
---@return T value, string? message, tributary.Failure? failure
function failures.result(value, failure)
  if failure then
    return failures.pass(failure)
  end
  return value
end

---The failure that a user's function returned, which may be a plain table with one of our
---codes; or else makes one of its message.
---@param code string
---@param message any
---@param failure any
---@return tributary.Failure
function failures.adopt(code, message, failure)
  if type(message) == "table" and type(failure) ~= "table" then
    failure = message
    message = (getmetatable(failure) or {}).__tostring and failure
      or failure.message
      or failure.code
  end
  if failures.is(failure) then
    return failure
  end
  local own = type(failure) == "table" and CODES[failure.code] and failure or nil
  code, message = own and own.code or code, tostring(message or own and own.message)
  return failures.new(code, (message:gsub("^" .. code .. ": ", "")), own)
end

---A custom provider may fail with a message alone. That must never be taken for "absent".
---@return any value, tributary.Failure? failure
function failures.outcome(value, message, failure)
  if not value and (message ~= nil or failure ~= nil) then
    return nil, failures.adopt("unavailable", message, failure)
  end
  return value
end

---For a failure that came after something may have been changed.
---@param cause tributary.Failure
---@return tributary.Failure
function failures.unknown(cause)
  if cause.code == "outcome_unknown" then
    return cause
  end
  local failure = failures.new(
    "outcome_unknown",
    "the change may have been applied; it ended as " .. cause.message,
    cause
  )
  failure.reason = cause.code
  return failure
end

---For a failure of bookkeeping, which leaves the caller's own change undone however it ended.
---@param cause tributary.Failure?
---@return tributary.Failure?
function failures.not_applied(cause)
  if cause and cause.code == "outcome_unknown" then
    local code = (cause.reason == "cancelled" or cause.reason == "timeout") and cause.reason
      or "unavailable"
    local why = failures.text(cause):gsub("^the change may have been applied; ", "")
    return failures.new(
      code,
      "nothing was changed, since a write that had to come first failed: " .. why,
      cause
    )
  end
  return cause
end

---Whether the same call may well succeed later.
---@param failure tributary.Failure
---@return boolean
function failures.is_transient(failure)
  local code = failure.code
  return code == "outcome_unknown"
    or code == "throttled"
    or code == "timeout"
    or code == "unavailable"
end

---Lua's own memory error has no code, so only its words tell it from a fault in the data.
---@param failure tributary.Failure
---@return boolean
function failures.is_out_of_memory(failure)
  return failure.reason == "memory" or failure.message:find(": not enough memory$") ~= nil
end

---@return tributary.Failure
function failures.read_only()
  return failures.new("forbidden", "it was opened with read_only", { reason = "read_only" })
end

---@param failure tributary.Failure?
function failures.throw(failure)
  -- nginx logs a raised table only as "unknown reason".
  if package.loaded.ngx then
    logger.default:error(tostring(failure))
  end
  error(failure)
end

---@param code string
---@param text string
---@param details? table
function failures.raise(code, text, details)
  failures.throw(failures.new(code, text, details))
end

---@return tributary.Failure
function failures.cancelled()
  return failures.new("cancelled", "the call was cancelled")
end

return failures
