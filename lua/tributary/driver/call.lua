-- What one public call may spend, and the driver that it runs on.
local blocking = require("tributary.driver.blocking")
local check = require("tributary.support.check")
local core = require("tributary.core")
local current = require("tributary.driver.current")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

local nginx = package.loaded.ngx and require("tributary.driver.nginx")
local now = core.now

---A driver sends attempts, waits, and runs functions side by side.
---@class tributary.Driver
---@field send fun(self: any, attempt: tributary.core.Attempt, connection: tributary.Connection, call: tributary.Call): boolean? true if it never left the driver's queue
---@field wait fun(self: any, event: tributary.Event?, due: number, call: tributary.Call) until a pulse, that time or a cancel; or less
---@field wait_readable fun(self: any, descriptors: integer[], call: tributary.Call) until one is, or the call is over; or less
---@field wait_for_bell? fun(self: any, bell: tributary.Bell, event: tributary.Event, call: tributary.Call) where many can wait for one descriptor
---@field spawn fun(self: any, fn: function): any runs `fn`, which raises nothing, as a part of the caller
---@field join fun(self: any, spawned: any[]) waits for those, even after a cancel
---@field detach fun(self: any, fn: function, background: boolean?) runs `fn`, which raises nothing, apart from the caller
---@field schedule? fun(self: any, timer: tributary.Timer, due: number?) sets, moves or clears a timer, if anything runs in the background here
---@field closed? boolean
---@field is_exiting? fun(): boolean
---@field blocks? boolean
---@field will_fork? boolean it runs in nginx's master
---@field is_brief? boolean it is a loop that lasts for one call of a script
---@field guard? fun(self: any, fn: function, terms: tributary.nginx.Supervision): ... for callers that can be killed

---@class tributary.CallOptions
---@field timeout? number seconds, retries and queueing included; the default is 30
---@field cancel? tributary.Cancellation
---@field blocking? boolean
---@field upkeep? boolean it keeps a lease, and so does not wait behind other calls
---@field hedge? boolean false: its reads are not hedged
---@field headers? table<string, string> further headers for its requests to Cosmos
---@field context? any what on_request gets back

---@class tributary.WriteOptions: tributary.CallOptions
---@field resend? boolean false: it is never sent again after a lost reply

---@class tributary.Call
---@field timeout number
---@field started number
---@field deadline number
---@field cancel tributary.Cancellation?
---@field blocking boolean?
---@field resend boolean?
---@field upkeep boolean?
---@field hedge boolean?
---@field is_racing boolean? it is a read that may be hedged, or one of its hedges
---@field is_hedge boolean?
---@field headers table<string, string>?
---@field context any
---@field refusal tributary.Failure? of its headers. Such a call is over from the start, as a cancelled one is, so no work that it shares with others takes on its failure
local Call = {}
Call.__index = Call

local DEFAULT_TIMEOUT = 30

---The option kinds of a call that takes `own` beside the common ones.
---@param own? table<string, string>
---@return table<string, string>
function Call.options(own)
  return tables.merge({
    timeout = "seconds",
    cancel = "tributary.cancellation",
    blocking = "boolean",
    upkeep = "boolean",
    hedge = "boolean",
    headers = "table",
    context = "any",
  }, own)
end

local COMMON = Call.options()

---@param options any
---@param kinds? table<string, string> from Call.options
---@param default_timeout? number
---@return tributary.Call call, table options
function Call.begin(options, kinds, default_timeout)
  options = check.options(options, kinds or COMMON)
  local fiber = current.fiber
  if fiber and fiber.cancelled then
    fiber:give_way()
  end
  if current.transacting and current.transacting == (coroutine.running() or true) then
    failures.raise(
      "invalid_operation",
      "a call from inside a transaction's function would not be part of it. Use tx:send, or move the call"
    )
  end
  local timeout, started = options.timeout or default_timeout or DEFAULT_TIMEOUT, now()
  local call =
    setmetatable({ timeout = timeout, started = started, deadline = started + timeout }, Call)
  call.upkeep, call.hedge = options.upkeep, options.hedge
  if options.headers or options.context ~= nil then
    call:carry(options.headers, options.context)
  end
  if options.cancel or options.blocking or options.resend ~= nil then -- most calls stay small
    call.cancel, call.blocking, call.resend = options.cancel, options.blocking, options.resend
  end
  return call, options
end

---@package
---@param headers table?
---@param context any
function Call:carry(headers, context)
  self.context = context
  if headers then
    self.headers = check.headers(headers) -- a cursor outlasts the caller's table
    self.refusal = select(3, core.check_headers(self.headers))
  end
end

---Runs `fn`, which raises nothing, apart from the caller if that is possible here; and else at once.
---@param fn function
function Call.detach(fn)
  local driver = current.fiber and current.fiber.scheduler
    or Call.begin():find_driver()
    or blocking.keeping
  driver:detach(fn)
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
  options.upkeep, options.hedge = self.upkeep, self.hedge
  if self.headers or self.context ~= nil then
    options.headers, options.context = self.headers, self.context
  end
  return options
end

---A part of this call that may take no longer than `seconds`.
---@param seconds number
---@return tributary.Call
function Call:within(seconds)
  local options = self:inner_options()
  options.timeout = math.min(options.timeout, seconds)
  return (Call.begin(options))
end

---A copy of this call, with some fields changed.
---@param changes table
---@return tributary.Call
function Call:with(changes)
  return setmetatable(tables.merge(self, changes), Call)
end

---The same call, in upkeep's lane.
---@return tributary.Call
function Call:as_upkeep()
  return self:with({ upkeep = true })
end

---@return boolean
function Call:is_cancelled()
  local fiber = current.fiber
  return (self.cancel ~= nil and self.cancel.cancelled)
    or (fiber ~= nil and fiber.cancelled)
    or self.refusal ~= nil
end

---@return boolean
function Call:is_over()
  return self:is_cancelled() or now() >= self.deadline
end

---The failure of a call that is over.
---@param where string
---@return tributary.Failure
function Call:ending(where)
  if self:is_cancelled() then
    return self.refusal or failures.cancelled()
  end
  return failures.new("timeout", "the call ran out of time " .. where)
end

---@return tributary.Driver? driver, string? obstacle
function Call:find_driver()
  local fiber = current.fiber
  if fiber and not self.blocking then
    if fiber:can_yield() then
      return fiber.scheduler
    end
    return nil,
      "this place in a task cannot yield to its loop (a coroutine of its own, or a callback from C)"
  elseif nginx then
    return nginx.find_driver(self.blocking)
  end
  return blocking.keeping
end

---What would run a lease's upkeep, even if this call itself blocks.
---@return tributary.Driver? driver nil in a plain script
function Call.background_driver()
  local scheduler = current.fiber and current.fiber.scheduler
  if scheduler and not scheduler.is_brief then
    return scheduler
  end
  return nginx and nginx.background_driver() or nil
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

---Sleeps, even past the deadline.
---@param seconds number
---@return tributary.Failure? failure if it was cancelled
function Call:sleep(seconds)
  local driver, wake_at = self:driver(), now() + seconds
  while not self:is_cancelled() do
    driver:wait(nil, wake_at, self)
    if now() >= wake_at then
      return nil
    end
  end
  return self.refusal or failures.cancelled()
end

---Lets others run, and a loop end its step if the budget is spent.
function Call:give_way()
  local driver = self:find_driver()
  if driver and not driver.blocks then
    driver:wait(nil, 0, self)
  end
end

---@param event tributary.Event
---@param where string for the message of a timeout
---@return tributary.Failure? failure if the call ended first
function Call:wait(event, where)
  while not event.is_set do
    if self:is_over() then
      return self:ending(where)
    end
    self:driver():wait(event, self.deadline, self)
  end
end

return Call
