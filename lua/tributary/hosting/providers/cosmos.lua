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

local OPTIONS, CLIENT_OPTIONS = "snapshot_storage_options", "cosmos_client_options"

---A factory can only raise; `host:start` turns that back into a returned failure.
---@generic T
---@param value T?
---@return T
local function or_throw(value, _, failure)
  return value or failures.throw(failure)
end

---Client options reach only a client that the provider makes.
---@param services tributary.Services
---@param key string
local function refuse_unused_client_options(services, key)
  local client = services:_find("cosmos_client", key)
  if not client or client.built_in then
    return
  end
  for _, registration in ipairs(services._registrations) do
    if registration.name == CLIENT_OPTIONS and not (registration.built_in or registration.key) then
      local text =
        "%s would not apply, since the host registers the cosmos_client '%s' itself: give them to tributary.cosmos_client"
      failures.raise("invalid_operation", text:format(CLIENT_OPTIONS, key))
    end
  end
end

---@param resolver tributary.Resolver
---@param values tributary.SnapshotOptions
---@return tributary.SnapshotOptions
local function final_options(resolver, values)
  local final = check.options(resolver:_configure(OPTIONS, tables.merge(values)), options.KINDS)
  local found, key = options.diagnose(final), final.cosmos_client_service_key
  if not core.is_blank(key or "") and not resolver:has("cosmos_client", key) then
    found[#found + 1] = diagnostics.new(
      diagnostics.codes.cosmos_client_missing,
      ("No cosmos_client is registered under the key '%s'."):format(key),
      'Register one with services:add_keyed_singleton("cosmos_client", key, client), or pass a connection string to add_cosmos_snapshot_storage_provider.'
    )
  end
  diagnostics.raise("options_validation", found)
  -- A post_configure may have changed the key since `build` looked.
  refuse_unused_client_options(resolver._services, key)
  return final
end

---@param services tributary.Services
---@param values tributary.SnapshotOptions
---@param warnings string[] about configuration that had no effect
local function add_options(services, values, warnings)
  services:_discard_configure(OPTIONS)
  local registration = services:_add_built_in(OPTIONS, nil, function(resolver)
    local final = final_options(resolver, values)
    for _, warning in ipairs(warnings) do
      logger.shield(resolver:get("logger")):warn(warning)
    end
    return final
  end)
  registration.configures_itself = true
  services:_add_check(function(finished)
    refuse_unused_client_options(finished, values.cosmos_client_service_key)
  end)
end

---@param services tributary.Services
---@param key string
---@param connection_string string
local function add_owned_client(services, key, connection_string)
  if not services:_find(CLIENT_OPTIONS) then
    services:_add_built_in(CLIENT_OPTIONS, nil, function()
      return {}
    end)
  end
  services:_add_built_in("cosmos_client", key, function(resolver)
    return or_throw(
      new_client(
        connection_string,
        tables.merge({ logger = resolver:get("logger") }, resolver:get(CLIENT_OPTIONS))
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
  local warnings = {}
  local values = options.build(type(source) == "function" and source or function(snapshot)
    warnings = source and source:_bind(snapshot, options.KINDS) or warnings
  end)
  diagnostics.raise("builder_validation", options.diagnose(values))

  add_options(services, values, warnings)
  if connection_string then
    add_owned_client(services, values.cosmos_client_service_key, connection_string)
  end
  add_mappers(services)
  add_storage(services)
  providers.register(services, "snapshot_repository")
end
