-- What add_cosmos_snapshot_storage_provider stages. Nothing here runs a factory or does I/O.
local check = require("tributary.support.check")
local core = require("tributary.core")
local diagnostics = require("tributary.hosting.diagnostics")
local failures = require("tributary.support.failure")
local logger = require("tributary.support.logger")
local mappers = require("tributary.cosmos.snapshots.mappers")
local new_client = require("tributary.cosmos.client")
local Operations = require("tributary.cosmos.snapshots.operations")
local options = require("tributary.hosting.providers.cosmos_options")
local providers = require("tributary.hosting.providers.common")
local Repository = require("tributary.cosmos.snapshots.repository")
local tables = require("tributary.support.tables")

local OPTIONS = "snapshot_storage_options"

---A factory can only raise; `host:start` turns that back into a returned failure.
---@generic T
---@param value T?
---@return T
local function or_throw(value, _, failure)
  return value or failures.throw(failure)
end

---@param resolver tributary.Resolver
---@return tributary.SnapshotOptions
local function final_options(resolver)
  local final = check.options(resolver:_build_options(OPTIONS), options.KINDS)
  local found, key = options.diagnose(final), final.cosmos_client_service_key
  if not core.is_blank(key or "") and not resolver:has("cosmos_client", key) then
    found[#found + 1] = diagnostics.new(
      diagnostics.codes.cosmos_client_missing,
      ("No cosmos_client is registered under the key '%s'."):format(key),
      'Register one with services:add_keyed_singleton("cosmos_client", key, client), or pass a connection string to add_cosmos_snapshot_storage_provider.'
    )
  end
  diagnostics.raise("options_validation", found)
  return final
end

---@param services tributary.Services
---@param values tributary.SnapshotOptions
---@param ignored string[] configuration keys that name no option
local function add_options(services, values, ignored)
  services:_discard_configure(OPTIONS)
  services:configure(OPTIONS, function(final)
    for name, value in pairs(values) do
      final[name] = value
    end
  end)
  services:add_singleton(OPTIONS, function(resolver)
    local final = final_options(resolver)
    for _, name in ipairs(ignored) do
      logger
        .shield(resolver:get("logger"))
        :warn(("the configuration key '%s' is not a snapshot option, and was ignored"):format(name))
    end
    return final
  end)
end

---@param services tributary.Services
---@param key string
---@param connection_string string
local function add_owned_client(services, key, connection_string)
  services:configure("cosmos_client_options", function() end)
  services:add_keyed_singleton("cosmos_client", key, function(resolver)
    return or_throw(
      new_client(
        connection_string,
        tables.merge({ logger = resolver:get("logger") }, resolver:get("cosmos_client_options"))
      )
    )
  end)
end

---@param services tributary.Services
local function add_mappers(services)
  for _, name in ipairs({
    "write_model_to_storage_model",
    "storage_model_to_document",
    "document_to_storage_model",
    "storage_model_to_envelope",
  }) do
    services:add_keyed_singleton("snapshot_mapper", name, function()
      return mappers[name]
    end)
  end
  services:add_keyed_singleton("snapshot_mapper", "document_to_envelope", function(resolver)
    return mappers.document_to_envelope(
      resolver:get_keyed("snapshot_mapper", "document_to_storage_model"),
      resolver:get_keyed("snapshot_mapper", "storage_model_to_envelope")
    )
  end)
end

---@param resolver tributary.Resolver
---@return tributary.Container
local function container_of(resolver)
  return resolver:get_keyed("cosmos_container", options.CONTAINER_SERVICE_KEY)
end

---@param services tributary.Services
local function add_storage(services)
  services:add_keyed_singleton("cosmos_container", options.CONTAINER_SERVICE_KEY, function(resolver)
    local final = resolver:get(OPTIONS)
    local client = resolver:get_keyed("cosmos_client", final.cosmos_client_service_key)
    check.argument(client, "tributary.cosmos_client", "the cosmos_client service")
    return or_throw(client:container(final.database_id, final.container_id))
  end)
  services:add_singleton("snapshot_retry_policy", function(resolver)
    return tables.merge(container_of(resolver)._sender.retry)
  end)
  services:add_singleton("snapshot_container_operations", function(resolver)
    return Operations.new(
      container_of(resolver),
      resolver:get("snapshot_retry_policy"),
      resolver:get(OPTIONS).query_batch_size
    )
  end)
  services:add_singleton("snapshot_repository", function(resolver)
    local used = {}
    for _, name in ipairs({
      "write_model_to_storage_model",
      "storage_model_to_document",
      "document_to_envelope",
    }) do
      used[name] = resolver:get_keyed("snapshot_mapper", name)
    end
    return Repository.new(
      resolver:get("snapshot_container_operations"),
      used,
      logger.shield(resolver:get("logger"))
    )
  end)
end

---@param services tributary.Services
---@param connection_string string? nil when the host owns the client
---@param source function|tributary.Configuration|nil
return function(services, connection_string, source)
  local ignored = {}
  local values = options.build(type(source) == "function" and source or function(snapshot)
    ignored = source and source:_bind(snapshot, options.KINDS) or ignored
  end)
  diagnostics.raise("builder_validation", options.diagnose(values))

  add_options(services, values, ignored)
  if connection_string then
    add_owned_client(services, values.cosmos_client_service_key, connection_string)
  end
  add_mappers(services)
  add_storage(services)
  providers.register(services, "snapshot_repository")
end
