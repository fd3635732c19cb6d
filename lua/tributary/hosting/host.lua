-- A built service graph, with hosted services to start and stop.
local Call = require("tributary.driver.call")
local Catalog = require("tributary.state.catalog")
local check = require("tributary.support.check")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local logger = require("tributary.support.logger")
local Mutex = require("tributary.driver.mutex")
local Resolver = require("tributary.hosting.resolver")
local stores = require("tributary.hosting.stores")
local tables = require("tributary.support.tables")

---@class tributary.Host
---@field services tributary.Resolver
---@field package _registrations tributary.Registration[]
---@field package _started table[] hosted services, in the order that they started
---@field package _running boolean
---@field package _mutex tributary.Mutex for starting, and for stopping
---@field package _loss tributary.Failure? of changes, when it was stopped
---@field package _catalog tributary.Catalog?
local Host = { __name = "tributary.host" }
Host.__index = Host

local ERASE_OPTIONS = Call.options({ except = "table" })
local TRANSACT_OPTIONS = Call.options({ operation_id = "id" })
local START_OPTIONS = Call.options({ create = "boolean" })

-- What a factory raises for settings that are wrong, and `start` returns.
local BAD_SETTINGS = { options_validation = true, configuration = true, argument = true }

---All are made before any starts, so that wrong options are found first.
---@param host tributary.Host
---@return table[]? hosted, string? message, tributary.Failure? failure
local function make_hosted(host)
  local hosted = {}
  for _, registration in ipairs(host._registrations) do
    if registration.kind == "hosted" then
      local made, service = pcall(host.services._resolve, host.services, registration)
      if made then
        hosted[#hosted + 1] = service
      elseif failures.is(service) and BAD_SETTINGS[service.code] then
        return failures.pass(service)
      else
        error(service, 0)
      end
    end
  end
  return hosted
end

---@param verb string
---@param done any what a hosted service returned
---@return tributary.Failure?
local function failure_of(verb, done, message, failure)
  if done == false or (done == nil and message ~= nil) then
    return (
      failures.adopt("invalid_operation", message or ("a hosted service did not " .. verb), failure)
    )
  end
end

---@param host tributary.Host
---@param call tributary.Call
---@param create boolean
---@return tributary.Failure?
local function start_hosted(host, call, create)
  local hosted, _, unmade = make_hosted(host)
  for _, service in ipairs(hosted or {}) do
    local failure = call:is_cancelled() and failures.cancelled()
      or failure_of("start", service:start(call:inner_options({ create = create })))
    if failure then
      return failure
    end
    table.insert(host._started, service)
  end
  return unmade
end

---Stops in reverse. One that fails or raises is logged, and does not keep the others running.
---@param host tributary.Host
---@param call tributary.Call
---@return tributary.Failure? first
local function stop_hosted(host, call)
  local first
  while host._started[1] do
    local service, failure = table.remove(host._started), nil
    if service.stop then
      local returned, done, message, cause = pcall(service.stop, service, call:inner_options())
      failure = returned and failure_of("stop", done, message, cause)
        or not returned and failures.adopt("invalid_operation", done)
    end
    if failure then
      logger
        .shield(host.services:get("logger"))
        :error("a hosted service failed to stop: " .. failures.text(failure))
    end
    first = first or failure or nil
  end
  host._running = false
  return first
end

---Validates the options, then starts the hosted services in order. After a failure those that had
---started are stopped, and it can be tried again. A second caller waits for the first.
---@param options? { create?: boolean }|tributary.CallOptions with `create = false` it only verifies
---@return true? started, string? message, tributary.Failure? failure
function Host:start(options)
  local call, given = Call.begin(options, START_OPTIONS)
  if call.refusal then
    return failures.pass(call.refusal)
  end
  local starter = self._mutex:held_on("start")
  if starter and (starter.blocks or starter ~= call:find_driver()) then
    return failures.fail("invalid_operation", "the host is already starting")
  end
  return failures.result(self._mutex:run("start", call, function()
    if self._running then
      return true
    end
    stop_hosted(self, call) -- those of a starter that was killed
    local returned, failure = pcall(start_hosted, self, call, given.create ~= false)
    if returned and not failure then
      self._running, self._loss = true, nil
      return true
    end
    stop_hosted(self, Call.begin({ blocking = call.blocking }))
    if not returned then
      error(failure, 0)
    end
    return nil, failure
  end))
end

---They go first, since a handler may use the host's leases; and in the caller's own thread, since that may
---be a handler, which must not be waited for.
---@param host tributary.Host
---@param call tributary.Call
---@return tributary.Failure? first
local function stop_followers(host, call)
  local followers, first = tables.merge(host.services._followers), nil
  local share = call:within(call.timeout / 2) -- the leases must have time left
  for follower in pairs(followers) do
    follower:_halt()
  end
  for follower in pairs(followers) do
    local _, _, failure = follower:stop(share:inner_options())
    first = first or failure
  end
  return first
end

---Stops the followers, releases the leases, stops the hosted services, and closes what the graph made: never an instance
---that was supplied. It does all of that even after a failure, and then returns the first. If
---changes were lost, every later stop says so too.
---@param options? tributary.CallOptions
---@return true? stopped, string? message, tributary.Failure? failure
function Host:stop(options)
  local call = Call.begin(options)
  -- Only for a stop that a callback has spawned: it must not store what that has half done.
  local unready = call.refusal or self._catalog and self._catalog:prepare_to_close(call)
  if unready then
    return failures.pass(unready)
  end
  local unstopped = stop_followers(self, call)
  return failures.result(self._mutex:run("stop", call, function()
    local unreleased = self._catalog and self._catalog:close(call)
    self._loss = self._loss or unreleased and unreleased.reason == "unsaved" and unreleased or nil
    local failure = stop_hosted(self, call)
    self._catalog = nil
    local _, _, unclosed = self.services:close()
    return true, self._loss or unreleased or unstopped or failure or unclosed
  end))
end

function Host:__close()
  self:stop()
end

---@param host tributary.Host
---@return tributary.Catalog
local function catalog_of(host)
  local services = host.services
  host._catalog = host._catalog
    or Catalog.new(
      services:get("snapshot_type_registry"),
      stores.for_types(services),
      logger.shield(services:get("logger"))
    )
  return host._catalog
end

---@param host tributary.Host
---@param name string
---@param history boolean
---@return any
local function open(host, name, history)
  local definition = host.services:get("snapshot_type_registry"):_require(name, history)
  return catalog_of(host):open(definition)
end

---The versions of a type that has a history.
---@param name string
---@return tributary.Snapshots
function Host:snapshots(name)
  return open(self, name, true)
end

---The current values of a type that has none.
---@param name string
---@return tributary.States
function Host:states(name)
  return open(self, name, false)
end

---Removes an entity from every registered type, with its backups.
---@param entity_id string
---@param options? { except?: string[] }|tributary.CallOptions `except` names types to spare
---@return integer? removed how many states and versions there were
---@return string? message, tributary.Failure? failure
function Host:erase(entity_id, options)
  check.argument(entity_id, "string", "entity_id")
  local call, given = Call.begin(options, ERASE_OPTIONS)
  check.list(given.except or {}, "string", "except")
  if call.refusal then
    return failures.pass(call.refusal)
  end
  return failures.result(catalog_of(self):erase(call, entity_id, given.except or {}))
end

---Calls `fn(tx, state, ...)` once, with the state of each participant, and stores what it has done: all or
---none. `fn` may not yield. If it returns false, fails or raises, its changes are undone.
---@param participants (tributary.Lease|tributary.Ref)[] of this host
---@param fn fun(tx: tributary.Tx, ...: any): any, string?
---@param options? { operation_id?: string }|tributary.CallOptions
---@return boolean? stored, string? message, tributary.Failure? failure
function Host:transact(participants, fn, options)
  check.argument(fn, "function", "fn")
  local call, given = Call.begin(options, TRANSACT_OPTIONS)
  return etag_retry.result(
    catalog_of(self):leases():transact(call, participants, fn, given.operation_id)
  )
end

---Saves all of the leases or none. Change their states, and call it without yielding between.
---@param leases tributary.Lease[] of this host
---@param options? tributary.CallOptions
---@return true? saved, string? message, tributary.Failure? failure
function Host:save_together(leases, options)
  check.list(leases, "tributary.lease", "leases")
  local call = Call.begin(options)
  return failures.result(
    true,
    call.refusal or catalog_of(self):leases():save_together(call, leases)
  )
end

---@param services tributary.Services
---@return tributary.Host
return function(services)
  return setmetatable({
    services = Resolver.new(services),
    _registrations = services._registrations,
    _started = {},
    _running = false,
    _mutex = Mutex.new(),
  }, Host)
end
