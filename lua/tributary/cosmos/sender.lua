-- A client's way to its account. Every request of the library runs through `send`.
local Connection = require("tributary.driver.connection")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local hedging = require("tributary.cosmos.hedging")
local logger = require("tributary.support.logger")
local Secrets = require("tributary.cosmos.secrets")
local sessions = require("tributary.cosmos.sessions")
local SingleFlight = require("tributary.driver.single_flight")
local tables = require("tributary.support.tables")
local WaitQueue = require("tributary.driver.wait_queue")

---@class tributary.Sender
---@field account tributary.core.Account
---@field origin string
---@field retry tributary.RetryPolicy
---@field logger tributary.Logger
---@field private connection tributary.Connection
---@field private lookups tributary.SingleFlight
---@field private hedge tributary.HedgeOptions?
---@field private lines table<number, tributary.WaitQueue>
---@field names table<tributary.core.Container, { database: string, container: string }>
---@field read_only boolean?
---@field private resend boolean
---@field secrets tributary.Secrets?
---@field private session_store table?
---@field private on_request function?
local Sender = {}
Sender.__index = Sender

---@param account tributary.core.Account
---@param options tributary.ClientOptions
---@return tributary.Sender
function Sender.new(account, options)
  local origin, skip_verification = account:describe()
  local log = logger.shield(options.logger or logger.default)
  return setmetatable({
    account = account,
    origin = origin,
    connection = Connection.new(
      origin,
      tables.merge({ verify_tls = not skip_verification }, options)
    ),
    lookups = SingleFlight.new(),
    hedge = options.hedge and tables.merge(hedging.DEFAULTS, options.hedge),
    lines = {},
    names = setmetatable({}, { __mode = "k" }),
    retry = tables.merge(options.retry),
    read_only = options.read_only,
    resend = options.resend ~= false,
    logger = log,
    secrets = Secrets.new(account, options, origin, log),
    session_store = options.session_store,
    on_request = options.on_request,
  }, Sender)
end

---@private
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Sender:attempt(exchange, call)
  if self.connection:send(exchange, call) and call:remaining() == 0 then
    exchange:interrupt("timeout", "the call ran out of time in the queue for a connection")
  end
end

---The first answer serves those who wait for it. A lease's upkeep may be one of them.
---@private
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Sender:look_up(exchange, call)
  self.lookups:run(self, call, function()
    return exchange:advance() == "look_up" and not call:is_cancelled()
  end, function()
    self:attempt(exchange, call:as_upkeep())
    exchange:advance()
  end)
end

---Waits for a turn while the account throttles, or is down.
---@private
---@param exchange tributary.core.Exchange
---@param call tributary.Call
---@param key number
---@param rank number? the lowest goes first; without one, the order is that of arrival
function Sender:queue(exchange, call, key, rank)
  local queue = WaitQueue.of(self.lines, key, call)
  local place = call.upkeep and queue:join_as_upkeep() or queue:join(rank)
  local alone = queue.first == queue.last
  while not queue:await(place, call) and not call:is_over() do
    local pause = exchange:take_turn(alone and queue.first == queue.last)
    if pause == 0 then
      break
    end
    queue.driver:wait(place.called, math.min(core.now() + pause, call.deadline), call)
  end
  queue:leave(place)
end

---@private
---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Sender:drive(exchange, call)
  while true do
    if call:is_cancelled() then
      exchange:interrupt("cancelled", "the call was cancelled")
    end
    local action, detail = exchange:advance()
    if action == "send" then
      self:attempt(exchange, call)
    elseif action == "finish" then
      return
    elseif action == "wait" then
      call:sleep(detail)
    elseif action == "queue" then
      self:queue(exchange, call, detail, call.started)
    elseif action == "stand_by" then
      self:queue(exchange, call, detail)
    elseif action == "look_up" then
      self:look_up(exchange, call)
    else
      self.secrets:provide(exchange, call)
    end
  end
end

---What a user's observer or session store raises must not hide how a write ended.
---@private
---@param name string
---@param fn function
---@param ... any
function Sender:shield(name, fn, ...)
  local returned, problem = pcall(fn, ...)
  if not returned then
    self.logger:error(name .. " failed: " .. tostring(problem))
  end
end

---@private
---@param exchange tributary.core.Exchange
---@param request table
---@return table
function Sender:report(exchange, request)
  local stream = request.key and request.key.stream or request.stream
  local report, names = exchange:report(), self.names[request.container]
  report.endpoint, report.snapshot_type =
    report.endpoint or self.origin, stream and stream.snapshot_storage_name
  report.database, report.container =
    names and names.database or request.database_id, names and names.container
  return report
end

---@private
---@param report table
---@param ... any the request's results, which it passes on
---@return any ...
function Sender:observe(report, ...)
  local _, _, failure = ...
  report.code = failure and failure.code
  self:shield("on_request", self.on_request, report)
  return ...
end

---@param call tributary.Call
---@param request tributary.core.Request
---@param retry? tributary.RetryPolicy in place of the client's
---@return any result, string? message, tributary.Failure? failure
function Sender:send(call, request, retry)
  call:driver()
  if call.resend == false or (call.resend == nil and not self.resend) then
    request.never_resend = true
  end
  if self.hedge and (call.hedge == false or call.upkeep) then
    request.never_hedge = true
  end
  if call.headers then
    request.headers = call.headers
  end
  local exchange, message, failure =
    core.exchange(self.account, request, retry or self.retry, call.deadline)
  if not exchange then
    return nil, message, failure
  elseif self.read_only and exchange:writes() then
    return failures.pass(failures.read_only())
  end

  local shared = request.container and self.session_store
  if shared then
    self:shield("session_store", sessions.fetch, shared, self.origin, request.container)
  end
  if self.hedge and exchange:can_hedge() then
    exchange = hedging.race(exchange, call, {
      after = self.hedge.after,
      step = self.hedge.step,
      repeat_request = function()
        return (core.exchange(self.account, request, retry or self.retry, call.deadline))
      end,
      drive = function(runner, runners_call)
        self:drive(runner, runners_call)
      end,
    })
  else
    self:drive(exchange, call)
  end
  if self.secrets then
    self.secrets:renew_if_due(call)
  end
  if shared then
    self:shield("session_store", sessions.publish, shared, self.origin, request.container)
  end
  if not self.on_request then
    return exchange:finish(request)
  end
  local report = self:report(exchange, request)
  report.context = call.context
  return self:observe(report, exchange:finish(request))
end

function Sender:close()
  self.account:close()
  self.connection:close()
end

return Sender
