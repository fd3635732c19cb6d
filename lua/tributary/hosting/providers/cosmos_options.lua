-- The provider's four options: their defaults, their rules, and the builder that sets them.
local check = require("tributary.support.check")
local core = require("tributary.core")
local diagnostics = require("tributary.hosting.diagnostics")
local tables = require("tributary.support.tables")

---@class tributary.SnapshotOptions
---@field container_id string
---@field cosmos_client_service_key string
---@field database_id string
---@field query_batch_size integer

local options = {}

local codes = diagnostics.codes

options.KINDS = {
  container_id = "string",
  cosmos_client_service_key = "string",
  database_id = "string",
  query_batch_size = "number",
}

options.CONTAINER_SERVICE_KEY = "mississippi-cosmos-snapshots"

---@return tributary.SnapshotOptions
function options.defaults()
  return {
    container_id = "snapshots",
    cosmos_client_service_key = "mississippi-cosmos-snapshots-client",
    database_id = "mississippi",
    query_batch_size = 100,
  }
end

---Runs `configure` on a builder over the defaults. The builder closes however that ends.
---@param configure fun(snapshot: tributary.SnapshotOptions)
---@return tributary.SnapshotOptions
function options.build(configure)
  local values, closed = options.defaults(), false
  local builder = setmetatable({}, {
    __name = "tributary.snapshot_builder",
    __index = function(_, name)
      return options.KINDS[name] == nil and check.unknown_name(name, options.KINDS) or values[name]
    end,
    __newindex = function(_, name, value)
      if closed then
        diagnostics.raise("builder_validation", {
          diagnostics.new(
            codes.snapshot_scope_closed,
            "The snapshot builder was changed after its callback had ended.",
            "Set every option inside the callback of add_cosmos_snapshot_storage_provider."
          ),
        })
      end
      check.optional(value, options.KINDS[name] or check.unknown_name(name, options.KINDS), name)
      values[name] = value
    end,
  })
  local returned, problem = pcall(configure, builder)
  closed = true
  if not returned then
    error(problem, 0)
  end
  return tables.merge(values)
end

local NAMES = {
  {
    "container_id",
    codes.container_id_required,
    "the id of the Cosmos container that holds the snapshots",
  },
  {
    "cosmos_client_service_key",
    codes.cosmos_client_service_key_required,
    "the key that the cosmos_client service is registered under",
  },
  { "database_id", codes.database_id_required, "the id of the Cosmos database" },
}

---@param values tributary.SnapshotOptions
---@return tributary.Diagnostic[]
function options.diagnose(values)
  local found = {}
  for _, rule in ipairs(NAMES) do
    local name, code, meaning = rule[1], rule[2], rule[3]
    if core.is_blank(values[name] or "") then
      found[#found + 1] = diagnostics.new(
        code,
        name .. " is missing, empty or white space.",
        ("Set %s to %s."):format(name, meaning)
      )
    end
  end
  local size = values.query_batch_size
  if not core.is_whole(size) or size == 0 or size < -1 or size >= 2 ^ 31 then
    found[#found + 1] = diagnostics.new(
      codes.query_batch_size_invalid,
      ("query_batch_size is %s."):format(tostring(size)),
      "Set query_batch_size to a positive whole number, or to -1 to let the service choose."
    )
  end
  return found
end

return options
