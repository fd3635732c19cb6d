-- Options from appsettings.json, overridden by the environment:
-- SPRING_SnapshotStorage__QueryBatchSize=10 examples/run --local-cosmos examples/configuration.lua
local tributary = require("tributary")

local folder = arg[0]:match("^(.*)/") or "."
local configuration = assert(
  tributary.configuration(
    { ConnectionStrings = { cosmos = os.getenv("TRIBUTARY_CONNECTION_STRING") } },
    tributary.json_file(folder .. "/appsettings.json"),
    tributary.json_file(folder .. "/appsettings.Development.json", { optional = true }),
    tributary.environment("SPRING_")
  )
)

local silo = tributary.silo_builder()
silo:use_mississippi(function(runtime)
  runtime:add_cosmos_snapshot_storage_provider(
    configuration:connection_string("cosmos"),
    configuration:section("SnapshotStorage")
  )
end)
local host = silo:build()
assert(host:start())

local options = host.services:get("snapshot_storage_options")
print(
  ("started on %s/%s, in pages of %d"):format(
    options.database_id,
    options.container_id,
    options.query_batch_size
  )
)
host:stop()
