-- What one public call may spend, and the driver that it runs on.
local blocking = require("tributary.driver.blocking")
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")
local Task = require("tributary.driver.task")

local nginx = package.loaded.ngx and require("tributary.driver.nginx")
local now = core.now

---A driver moves bytes and sleeps. Both may end early, when the call is cancelled.
---@class tributary.Driver
---@field send fun(self: any, exchange: tributary.core.Exchange, link: tributary.Link, call: tributary.Call)
---@field sleep fun(self: any, seconds: number, call: tributary.Call)
---@field cancelled? boolean

---@class tributary.CallOptions
---@field timeout? number seconds, retries and queueing included; the default is 30
---@field cancel? tributary.Cancellation
---@field blocking? boolean

---@class tributary.Call
---@field timeout number
---@field deadline number
---@field cancel tributary.Cancellation?
---@field blocking boolean?
local Call = {}
Call.__index = Call

local DEFAULT_TIMEOUT = 30

---The option kinds of a call that takes `own` beside the common ones.
---@param own? table<string, string>
---@return table<string, string>
function Call.options(own)
  return tables.merge(
    { timeout = "seconds", cancel = "tributary.cancellation", blocking = "boolean" },
    own
  )
end

local COMMON = Call.options()

---@param options any
---@param kinds? table<string, string> from Call.options
---@return tributary.Call call, table options
function Call.begin(options, kinds)
  options = check.options(options, kinds or COMMON)
  local timeout = options.timeout or DEFAULT_TIMEOUT
  local call = {
    timeout = timeout,
    deadline = now() + timeout,
    cancel = options.cancel,
    blocking = options.blocking,
  }
  return setmetatable(call, Call), options
end

---Paged work gets its whole timeout for each page.
---@return tributary.Call
function Call:renew()
  self.deadline = now() + self.timeout
  return self
end

---@return number
function Call:remaining()
  return math.max(self.deadline - now(), 0)
end

---Options for a public call that is part of this one.
---@param own? table
---@return table
function Call:inner_options(own)
  local options = own or {}
  options.timeout, options.cancel, options.blocking = self:remaining(), self.cancel, self.blocking
  return options
end

---@return boolean
function Call:is_cancelled()
  local task = Task.running
  return (self.cancel ~= nil and self.cancel.cancelled) or (task ~= nil and task.cancelled)
end

---@return tributary.Driver? driver, string? obstacle
function Call:find_driver()
  local task = Task.running
  if task and not self.blocking then
    if task.thread == coroutine.running() and core.is_yieldable() then
      return task.driver
    end
    return nil,
      "this place in a task cannot yield to its loop (a coroutine of its own, or a callback from C)"
  elseif nginx then
    return nginx.find_driver(self.blocking)
  end
  return blocking.keeping
end

---Raises where the call could only block, and that would freeze others.
---@return tributary.Driver
function Call:driver()
  local driver, obstacle = self:find_driver()
  if not driver then
    failures.raise("invalid_operation", obstacle .. ". Move the call, or pass blocking = true")
  end
  return driver --[[@as tributary.Driver]]
end

---@param seconds number
---@return true? slept, string? message, tributary.Failure? failure
function Call:sleep(seconds)
  local driver, wake_at = self:driver(), now() + seconds
  while not self:is_cancelled() do
    driver:sleep(math.max(wake_at - now(), 0), self)
    if now() >= wake_at then
      return true
    end
  end
  return failures.cancelled()
end

return Call
