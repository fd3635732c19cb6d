-- Tributary for Lua: snapshots of application state, in Azure Cosmos DB or in a SQLite file.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local snapshot_options = require("tributary.hosting.providers.cosmos_options")
local sources = require("tributary.hosting.sources")
local tables = require("tributary.support.tables")

local tributary = {
  _VERSION = core.version,

  open = require("tributary.hosting.open"),
  silo_builder = require("tributary.hosting.silo").new,
  configuration = require("tributary.hosting.configuration").new,
  json_file = sources.json_file,
  environment = sources.environment,
  diagnostics = tables.merge(require("tributary.hosting.diagnostics").codes),
  snapshot_cosmos_defaults = tables.merge(
    snapshot_options.defaults(),
    { cosmos_container_service_key = snapshot_options.CONTAINER_SERVICE_KEY }
  ),
  failure = require("tributary.support.failure").make,
  logger = require("tributary.support.logger").new,

  stream_key = core.stream_key,
  snapshot_key = core.snapshot_key,
  parse_stream_key = core.parse_stream_key,
  parse_snapshot_key = core.parse_snapshot_key,
  envelope = require("tributary.store.envelope"),
  storage_name = core.storage_name,
  reducers_hash = core.reducers_hash,
  contracts = require("tributary.store.contracts"),

  cosmos_client = require("tributary.cosmos.client"),
  credentials = require("tributary.credentials").public,
  patch = require("tributary.cosmos.patch"),
  batch = require("tributary.cosmos.batch"),
  json = core.json,
  no_key = core.no_key,

  loop = require("tributary.driver.loop"),
  all = require("tributary.driver.all").results,
  cancellation = require("tributary.driver.cancellation"),
  now = core.now,
}

---Plays faults on a host in memory, for a game's tests.
---@param host tributary.Host
---@return tributary.Rig
function tributary.rig(host)
  return require("tributary.hosting.rig")(host)
end

local SLEEP_OPTIONS = { cancel = "tributary.cancellation", blocking = "boolean" }

---Sleeps on whichever driver is in use.
---@param seconds number
---@param options? { cancel?: tributary.Cancellation, blocking?: boolean }
---@return true? slept, string? message, tributary.Failure? failure
function tributary.sleep(seconds, options)
  check.argument(seconds, "seconds", "seconds")
  return failures.result(true, (Call.begin(options, SLEEP_OPTIONS)):sleep(seconds))
end

return tributary
