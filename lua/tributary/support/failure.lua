-- Failures made in Lua. The core makes the same tables.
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
---@field diagnostics? tributary.Diagnostic[]

local failures = {}

---@param code string
---@param text string
---@param details? table fields to carry over, such as another failure's; a reason goes with its code
---@return nil, string message, tributary.Failure failure
function failures.new(code, text, details)
  local failure = setmetatable({}, core.Failure)
  for name, value in pairs(details or {}) do
    failure[name] = value
  end
  if failures.is(details) and details.code ~= code then
    failure.reason = nil
  end
  failure.code = code
  failure.message = code .. ": " .. core.printable(text)
  return nil, failure.message, failure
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

---Passes on the failure that a user's function returned, or makes one of its message.
---@param code string
---@param message any
---@param failure any
---@return nil, string message, tributary.Failure failure
function failures.adopt(code, message, failure)
  failure = failures.is(message) and message or failure
  if failures.is(failure) then
    return nil, failure.message, failure
  end
  return failures.new(code, tostring(message))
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
  failures.throw((select(3, failures.new(code, text, details))))
end

---@return nil, string message, tributary.Failure failure
function failures.cancelled()
  return failures.new("cancelled", "the call was cancelled")
end

return failures
