-- The builder of a host.
local check = require("tributary.support.check")
local diagnostics = require("tributary.hosting.diagnostics")
local failures = require("tributary.support.failure")
local finish_graph = require("tributary.hosting.graph")
local new_host = require("tributary.hosting.host")
local logger = require("tributary.support.logger")
local Runtime = require("tributary.hosting.runtime")
local Services = require("tributary.hosting.services")
local TypeRegistry = require("tributary.state.registry")

---@class tributary.Silo
---@field services tributary.Services
---@field _runtime tributary.Runtime? the one that is composing, or has been attached
local Silo = { __name = "tributary.silo_builder" }
Silo.__index = Silo

---@return tributary.Silo
local function new()
  return setmetatable({ services = Services.new() }, Silo)
end

function Silo:_require_unlocked()
  if self.services._locked then
    failures.raise("invalid_operation", self.services._locked)
  end
end

---@param runtime tributary.Runtime
---@param configure fun(runtime: tributary.Runtime)
---@param staged tributary.Services
function Silo:_compose(runtime, configure, staged)
  configure(runtime)
  runtime._state = "closed"
  self.services._locked = "inside a configure_silo step, register on staged.services"
  staged._registrations = Services.new(self.services._registrations)._registrations
  staged:add_singleton("snapshot_type_registry", runtime._types)
  for _, step in ipairs(runtime._steps) do
    step({ services = staged })
  end
end

---Runs `configure`, then the steps that it queued. If either fails, `silo.services` is as it was.
---@param configure fun(runtime: tributary.Runtime)
---@return tributary.Silo
function Silo:use_mississippi(configure)
  check.argument(configure, "function", "the use_mississippi callback")
  if self._runtime then
    diagnostics.raise("builder_validation", {
      diagnostics.new(
        diagnostics.codes.duplicate_host_attachment,
        "This silo already has its Mississippi runtime.",
        "Combine everything in one use_mississippi call."
      ),
    })
  end
  self:_require_unlocked()

  local runtime, staged, before =
    Runtime.new(), Services.new(), Services.new(self.services._registrations)
  self._runtime = runtime
  local composed, problem = pcall(self._compose, self, runtime, configure, staged)
  staged._locked = "the composition that these staged services belong to has ended"
  self.services._locked = nil
  self.services._registrations = (composed and staged or before)._registrations
  runtime._state = composed and "attached" or "closed"
  if not composed then
    self._runtime = nil
    error(problem, 0)
  end
  return self
end

---@return tributary.Host
function Silo:build()
  self:_require_unlocked()
  if self._runtime and self._runtime._state ~= "attached" then
    failures.raise("invalid_operation", "build the host after use_mississippi has returned")
  end
  local services = Services.new(self.services._registrations)
  services:try_add_singleton("logger", logger.default)
  services:try_add_singleton("snapshot_type_registry", TypeRegistry.new())
  local host = new_host(finish_graph(services))
  self.services._locked = "the silo's host is already built"
  return host
end

return { new = new }
