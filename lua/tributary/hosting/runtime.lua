-- The builder that a use_mississippi callback gets. Its calls check their arguments at once, and
-- queue the rest as steps.
local check = require("tributary.support.check")
local Configuration = require("tributary.hosting.configuration")
local core = require("tributary.core")
local diagnostics = require("tributary.hosting.diagnostics")
local failures = require("tributary.support.failure")
local register_cosmos = require("tributary.hosting.providers.cosmos")
local register_sqlite = require("tributary.hosting.providers.sqlite")
local TypeRegistry = require("tributary.state.registry")

---@class tributary.Runtime
---@field _state "open"|"closed"|"attached"
---@field _steps fun(staged: { services: tributary.Services })[]
---@field _types tributary.TypeRegistry
---@field _has_cosmos boolean?
---@field _has_sqlite boolean?
local Runtime = { __name = "tributary.runtime" }
Runtime.__index = Runtime

local codes = diagnostics.codes

local REFUSALS = {
  attached = diagnostics.new(
    codes.builder_already_attached,
    "This runtime builder is already attached to its silo.",
    "Make every call on it inside the use_mississippi callback."
  ),
  closed = diagnostics.new(
    codes.configuration_scope_closed,
    "The use_mississippi callback of this runtime builder has ended.",
    "Make the call inside the callback; after a failure, call use_mississippi again and use its new builder."
  ),
}

---@return tributary.Runtime
local function new()
  return setmetatable({ _state = "open", _steps = {}, _types = TypeRegistry.new() }, Runtime)
end

function Runtime:_require_open()
  diagnostics.raise("builder_validation", { REFUSALS[self._state] })
end

---@param step fun(staged: { services: tributary.Services })
---@return tributary.Runtime
function Runtime:configure_silo(step)
  self:_require_open()
  check.argument(step, "function", "the configure_silo callback")
  table.insert(self._steps, step)
  return self
end

---@return string? connection_string, function|tributary.Configuration|nil source
local function pick_overload(...)
  local count, first, source = select("#", ...), ...
  local connection_string = type(first) == "string" and first or nil
  if count > 0 and first == nil then
    check.misuse("the first argument is nil: is the connection string's variable set?")
  elseif count > (connection_string and 2 or 1) then
    check.misuse(
      "the overloads take a connection string, then either a callback or a configuration"
    )
  elseif connection_string and core.is_blank(connection_string) then
    failures.raise("argument", "the connection string is blank")
  end
  if not connection_string then
    source = first
  end
  if type(source) == "table" then
    local configuration, _, failure = Configuration.new(source)
    return connection_string, configuration or failures.throw(failure)
  elseif source ~= nil and type(source) ~= "function" then
    check.misuse("a callback or a configuration was expected, not %s", type(source))
  end
  return connection_string, source
end

---Without a connection string, the host registers the keyed `cosmos_client` itself.
---@param ... string|table|fun(snapshot: tributary.SnapshotOptions) a connection string, then a callback or a configuration; each is optional
---@return tributary.Runtime
function Runtime:add_cosmos_snapshot_storage_provider(...)
  self:_require_open()
  local connection_string, source = pick_overload(...)
  if self._has_cosmos then
    diagnostics.raise("builder_validation", {
      diagnostics.new(
        codes.duplicate_snapshot_composition,
        "The Cosmos snapshot provider was added to this runtime twice.",
        "Combine the settings in one add_cosmos_snapshot_storage_provider call."
      ),
    })
  end
  self._has_cosmos = true
  return self:configure_silo(function(staged)
    register_cosmos(staged.services, connection_string, source)
  end)
end

---@param path string
---@return tributary.Runtime
function Runtime:add_sqlite_snapshot_storage_provider(path)
  self:_require_open()
  check.argument(path, "string", "path")
  if core.is_blank(path) or path:find("\0", 1, true) then
    failures.raise("argument", "the path of the SQLite file is blank, or has a NUL byte")
  elseif self._has_sqlite then
    failures.raise(
      "invalid_operation",
      "the SQLite snapshot provider was added to this runtime twice"
    )
  end
  self._has_sqlite = true
  return self:configure_silo(function(staged)
    register_sqlite(staged.services, path)
  end)
end

---@param definition tributary.SnapshotType
---@return tributary.Runtime
function Runtime:add_snapshot_type(definition)
  self:_require_open()
  self._types:_add(definition)
  return self
end

return { new = new }
