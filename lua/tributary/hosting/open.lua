-- A started host in one call, composed as the builders would.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local providers = require("tributary.hosting.providers.common")
local read_only = require("tributary.store.read_only")
local Silo = require("tributary.hosting.silo")
local tables = require("tributary.support.tables")

---@class tributary.OpenOptions: tributary.CallOptions
---@field types? tributary.SnapshotType[]
---@field connection_string? string the default is the environment's TRIBUTARY_CONNECTION_STRING
---@field client? tributary.ClientOptions
---@field create? boolean the default is true, unless it is read-only
---@field logger? tributary.Logger
---@field read_only? boolean

local OPTIONS = Call.options({
  types = "table",
  connection_string = "string",
  client = "table",
  create = "boolean",
  logger = "table",
  read_only = "boolean",
})

---@param runtime tributary.Runtime
---@param path string
---@param given tributary.OpenOptions
local function add_sqlite(runtime, path, given)
  runtime:add_sqlite_snapshot_storage_provider(path)
  if given.read_only then
    runtime:configure_silo(function(staged)
      staged.services:decorate(providers.SQLITE_REPOSITORY, read_only)
    end)
  end
end

---@param runtime tributary.Runtime
---@param names { database_id: string, container_id: string }
---@param connection_string string?
---@param given tributary.OpenOptions
local function add_cosmos(runtime, names, connection_string, given)
  local client = tables.merge(given.client, { read_only = given.read_only })
  runtime:configure_silo(function(staged)
    staged.services:add_singleton("cosmos_client_options", client)
  end)
  runtime:add_cosmos_snapshot_storage_provider(connection_string, names)
end

---@param store string "cosmos:DATABASE/CONTAINER", "sqlite:PATH" or "sqlite::memory:"
---@param options? tributary.OpenOptions
---@return tributary.Host? host, string? message, tributary.Failure? failure
return function(store, options)
  check.argument(store, "string", "the store")
  local call, given = Call.begin(options, OPTIONS)
  check.list(given.types or {}, "table", "types")
  local path = store:match("^sqlite:(.*%S.*)$")
  local database_id, container_id = store:match("^cosmos:([^/=]+)/([^/]+)$")
  local connection_string = given.connection_string or os.getenv("TRIBUTARY_CONNECTION_STRING")
  if not path and not database_id then
    -- It is not repeated, since it may be a connection string given by mistake.
    return failures.fail(
      "argument",
      "a store is cosmos:DATABASE/CONTAINER, sqlite:PATH or sqlite::memory:"
    )
  elseif not path and core.is_blank(connection_string or "") then
    return failures.fail(
      "configuration",
      "give connection_string, or set TRIBUTARY_CONNECTION_STRING"
    )
  end

  local silo = Silo.new()
  if given.logger then
    silo.services:add_singleton("logger", given.logger)
  end
  local host = silo
    :use_mississippi(function(runtime)
      if path then
        add_sqlite(runtime, path, given)
      else
        add_cosmos(
          runtime,
          { database_id = database_id, container_id = container_id },
          connection_string,
          given
        )
      end
      for _, definition in ipairs(given.types or {}) do
        runtime:add_snapshot_type(definition)
      end
    end)
    :build()

  local create = given.create ~= false and not given.read_only
  local started, message, failure = host:start(call:inner_options({ create = create }))
  if not started then
    host:stop()
    return nil, message, failure
  end
  return host
end
