-- The snapshot types of a host, by their stable storage names.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@class tributary.Serializer
---@field encode fun(state: any): string?, string?
---@field decode fun(data: string): any, string?

---@class tributary.SnapshotType
---@field name string APP.MODULE.NAME.Vn
---@field brook_name string
---@field reducers_hash? string the default, without a history, is ""
---@field history? boolean the default is true
---@field serializer? tributary.Serializer the default is tributary.json
---@field data_content_type? string the default is "application/json"

---@class tributary.TypeRegistry
---@field private types table<string, tributary.SnapshotType>
local Registry = { __name = "tributary.type_registry" }
Registry.__index = Registry

local FIELDS = {
  name = "string",
  brook_name = "string",
  reducers_hash = "string",
  history = "boolean",
  serializer = "table",
  data_content_type = "string",
}
local DEFAULTS = {
  reducers_hash = "",
  history = true,
  serializer = core.json,
  data_content_type = "application/json",
}

---@return tributary.TypeRegistry
function Registry.new()
  return setmetatable({ types = {} }, Registry)
end

---@param definition tributary.SnapshotType
function Registry:add(definition)
  check.argument(definition, "table", "the snapshot type")
  local kept = tables.merge(DEFAULTS, check.options(definition, FIELDS))
  check.argument(kept.name, "string", "name")
  check.argument(kept.brook_name, "string", "brook_name")
  check.argument(kept.serializer.encode, "function", "serializer.encode")
  check.argument(kept.serializer.decode, "function", "serializer.decode")
  if kept.history then
    check.argument(definition.reducers_hash, "string", "the reducers_hash of a type with a history")
  end
  local failure = select(3, core.check_storage_name(kept.name))
    or select(3, core.stream_key(kept.brook_name, kept.name, "", kept.reducers_hash))
  if failure then
    failures.raise("argument", failures.text(failure))
  elseif self.types[kept.name] then
    failures.raise(
      "invalid_operation",
      ("the snapshot type %s is registered twice"):format(kept.name)
    )
  end
  self.types[kept.name] = kept
end

---@param name string
---@return tributary.SnapshotType?
function Registry:get(name)
  check.argument(name, "string", "name")
  return self.types[name] and tables.merge(self.types[name])
end

---@return string[]
function Registry:names()
  return tables.sorted_keys(self.types)
end

---Raises unless the type is registered, and is of that kind.
---@param name string
---@param history boolean
---@return tributary.SnapshotType
function Registry:require(name, history)
  local found = self:get(name)
  if not found then
    failures.raise(
      "invalid_operation",
      ("no snapshot type is registered as '%s': see runtime:add_snapshot_type"):format(name)
    )
  elseif found.history ~= history then
    failures.raise(
      "invalid_operation",
      name
        .. (
          found.history and " has a history: use host:snapshots"
          or " has no history: use host:states"
        )
    )
  end
  return found --[[@as tributary.SnapshotType]]
end

return Registry
