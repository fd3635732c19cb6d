-- The snapshot types of a host, by their stable storage names.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local index_values = require("tributary.store.index_values")
local tables = require("tributary.support.tables")

---@class tributary.Serializer
---@field encode fun(state: any): string?, string?
---@field decode fun(data: string): any, string?

---@class tributary.SnapshotType
---@field name string APP.MODULE.NAME.Vn
---@field brook_name? string the default is the name without its .Vn
---@field reducers_hash? string the default, without a history, is ""
---@field history? boolean the default is true
---@field serializer? tributary.Serializer the default is tributary.json
---@field data_content_type? string the default is "application/json"
---@field default? fun(entity_id: string): any, string?
---@field validate? fun(state: any): boolean, string?
---@field migrations? (function|{ [1]: function, compatible?: boolean })[]
---@field operation_ids? integer these four are for a type without a history
---@field indexes? table<string, fun(state: any): tributary.IndexValue?>
---@field backups? boolean|{ every?: number, keep?: integer }
---@field compression? "zstd"
---@field numbers? "nearest"
---@field leases? boolean|{ duration?: number, autosave?: number, notify?: boolean|{ interval?: number }, touch?: boolean }

---@class tributary.TypeRegistry
---@field _types table<string, tributary.SnapshotType>
local Registry = { __name = "tributary.type_registry" }
Registry.__index = Registry

local FIELDS = {
  name = "string",
  brook_name = "string",
  reducers_hash = "string",
  history = "boolean",
  serializer = "table",
  data_content_type = "string",
  default = "function",
  validate = "function",
  migrations = "table",
  compression = "string",
  numbers = "string",
  operation_ids = "positive",
  indexes = "table",
  backups = "any",
  leases = "any",
}
-- Each is true, or a table of these.
local SWITCHES = {
  backups = { every = "seconds", keep = "positive" },
  leases = { duration = "period", autosave = "period", notify = "any", touch = "boolean" },
}
local DEFAULTS = {
  reducers_hash = "",
  history = true,
  serializer = core.json,
  data_content_type = "application/json",
}

---@return tributary.TypeRegistry
local function new()
  return setmetatable({ _types = {} }, Registry)
end

---@param migrations table
---@return table copy
local function checked_migrations(migrations)
  local copy, functions = tables.merge(migrations), tables.merge(migrations)
  for position, migration in ipairs(migrations) do
    if type(migration) == "table" then
      copy[position], functions[position] = tables.merge(migration), migration[1] or migration
      local options = tables.merge(migration)
      options[1] = nil
      check.options(options, { compatible = "boolean" })
    end
  end
  check.list(functions, "function", "migrations")
  return copy
end

---@param indexes table
---@return table copy
local function checked_indexes(indexes)
  local count = 0
  for name, fn in pairs(indexes) do
    index_values.check_name(name)
    check.argument(fn, "function", "indexes." .. name)
    count = count + 1
  end
  if count > index_values.MAX_INDEXES then
    check.misuse("a type has at most %d indexes", index_values.MAX_INDEXES)
  end
  return tables.merge(indexes)
end

---@param definition tributary.SnapshotType
function Registry:_add(definition)
  check.argument(definition, "table", "the snapshot type")
  local kept = tables.merge(DEFAULTS, check.options(definition, FIELDS))
  check.argument(kept.name, "string", "name")
  kept.brook_name = kept.brook_name or (kept.name:gsub("%.V%d+$", ""))
  kept.migrations = kept.migrations and checked_migrations(kept.migrations)
  kept.indexes = kept.indexes and checked_indexes(kept.indexes)
  for name, fields in pairs(SWITCHES) do
    if type(kept[name]) ~= "boolean" then
      kept[name] = kept[name] and tables.merge(check.options(kept[name], fields))
    end
  end
  local notify = type(kept.leases) == "table" and kept.leases.notify
  if notify then
    kept.leases.notify = notify == true
      or tables.merge(check.options(notify, { interval = "period" }))
  end
  if kept.history and (kept.leases or kept.backups or kept.operation_ids) then
    check.misuse("leases, backups and operation_ids need history = false")
  elseif kept.history and kept.indexes then
    check.misuse("indexes need history = false")
  elseif kept.compression and kept.compression ~= "zstd" then
    check.misuse('compression must be "zstd"')
  elseif kept.numbers and (kept.numbers ~= "nearest" or kept.serializer ~= core.json) then
    check.misuse('numbers must be "nearest", and needs the default serializer')
  end
  check.argument(kept.serializer.encode, "function", "serializer.encode")
  check.argument(kept.serializer.decode, "function", "serializer.decode")
  if kept.history then
    check.argument(definition.reducers_hash, "string", "the reducers_hash of a type with a history")
  end
  local failure = select(3, core.check_storage_name(kept.name))
    or select(3, core.stream_key(kept.brook_name, kept.name, "", kept.reducers_hash))
  if failure then
    failures.raise("argument", failures.text(failure))
  elseif self._types[kept.name] then
    failures.raise(
      "invalid_operation",
      ("the snapshot type %s is registered twice"):format(kept.name)
    )
  end
  self._types[kept.name] = kept
end

---@param name string
---@return tributary.SnapshotType?
function Registry:get(name)
  check.argument(name, "string", "name")
  return self._types[name] and tables.merge(self._types[name])
end

---@return string[]
function Registry:names()
  return tables.sorted_keys(self._types)
end

---Raises unless the type is registered, and is of that kind.
---@param name string
---@param history boolean
---@return tributary.SnapshotType
function Registry:_require(name, history)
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

return { new = new }
