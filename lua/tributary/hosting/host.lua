-- A built service graph, with hosted services to start and stop.
local Call = require("tributary.driver.call")
local failures = require("tributary.support.failure")
local Line = require("tributary.driver.line")
local Resolver = require("tributary.hosting.resolver")
local Snapshots = require("tributary.state.snapshots")
local States = require("tributary.state.states")

---@class tributary.Host
---@field services tributary.Resolver
---@field private registrations tributary.Registration[]
---@field private started table[] hosted services, in the order that they started
---@field private running boolean
---@field private lines table<any, tributary.Line>
local Host = { __name = "tributary.host" }
Host.__index = Host

local START_OPTIONS = Call.options({ create = "boolean" })
-- What a factory raises for settings that are wrong, and `start` returns.
local BAD_SETTINGS = { options_validation = true, configuration = true, argument = true }

---@param services tributary.Services
---@return tributary.Host
function Host.new(services)
  return setmetatable({
    services = Resolver.new(services),
    registrations = services.registrations,
    started = {},
    running = false,
    lines = {},
  }, Host)
end

---All are made before any starts, so that wrong options are found first.
---@private
---@return table[]? hosted, tributary.Failure? failure
function Host:make_hosted()
  local hosted = {}
  for _, registration in ipairs(self.registrations) do
    if registration.kind == "hosted" then
      local made, service = pcall(self.services.resolve, self.services, registration)
      if made then
        hosted[#hosted + 1] = service
      elseif failures.is(service) and BAD_SETTINGS[service.code] then
        return nil, service
      else
        error(service, 0)
      end
    end
  end
  return hosted
end

---@private
---@param call tributary.Call
---@param create boolean
---@return tributary.Failure?
function Host:start_hosted(call, create)
  local hosted, unmade = self:make_hosted()
  for _, service in ipairs(hosted or {}) do
    if call:is_cancelled() then
      return (select(3, failures.cancelled()))
    end
    local started, message, failure = service:start(call:inner_options({ create = create }))
    if started == false or (started == nil and message ~= nil) then
      return (
        select(
          3,
          failures.adopt("invalid_operation", message or "a hosted service did not start", failure)
        )
      )
    end
    table.insert(self.started, service)
  end
  return unmade
end

---Stops in reverse. One that raises is logged, and does not keep the others running.
---@private
function Host:stop_hosted()
  while self.started[1] do
    local service = table.remove(self.started)
    local returned, problem = true, nil
    if service.stop then
      returned, problem = pcall(service.stop, service)
    end
    if not returned then
      self.services:get("logger"):error("a hosted service failed to stop: " .. tostring(problem))
    end
  end
  self.running = false
end

---Validates the options, then starts the hosted services in order. After a failure those that had
---started are stopped, and it can be tried again. A second caller waits for the first.
---@param options? { create?: boolean }|tributary.CallOptions with `create = false` it only verifies
---@return true? started, string? message, tributary.Failure? failure
function Host:start(options)
  local call, given = Call.begin(options, START_OPTIONS)
  local other = self.lines.start
  local line = Line.of(self.lines, "start", call)
  if other and other ~= line then
    return failures.new("invalid_operation", "the host is already starting")
  end
  return line:run(call, function()
    if self.running then
      return true
    end
    self:stop_hosted() -- those of a starter that was killed
    local returned, failure = pcall(self.start_hosted, self, call, given.create ~= false)
    if returned and not failure then
      self.running = true
      return true
    end
    self:stop_hosted()
    if not returned then
      error(failure, 0)
    end
    ---@cast failure -nil
    return nil, failure.message, failure
  end)
end

---Stops the hosted services, and closes what the graph made: never an instance that was supplied.
function Host:stop()
  self:stop_hosted()
  self.services:close()
end

Host.__close = Host.stop

---The versions of a type that has a history.
---@param name string
---@return tributary.Snapshots
function Host:snapshots(name)
  return Snapshots.new(
    self.services:get("snapshot_type_registry"):require(name, true),
    self.services:get("snapshot_storage_provider")
  )
end

---The current values of a type that has none.
---@param name string
---@return tributary.States
function Host:states(name)
  return States.new(
    self.services:get("snapshot_type_registry"):require(name, false),
    self.services:get("snapshot_storage_provider")
  )
end

return Host
