-- The host owns one Cosmos client. The snapshot provider and the application both use it.
-- examples/run --local-cosmos examples/shared_client.lua
local tributary = require("tributary")

local client = assert(tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING")))

local silo = tributary.silo_builder()
silo.services:add_keyed_singleton("cosmos_client", "spring-cosmos", client)
silo:use_mississippi(function(runtime)
  runtime:add_cosmos_snapshot_storage_provider(function(snapshot)
    snapshot.cosmos_client_service_key = "spring-cosmos"
    snapshot.database_id = "tributary-examples"
  end)
end)
local host = silo:build()
assert(host:start())

local key = tributary
  .stream_key("SPRING.BANKING.ACCOUNT", "SPRING.BANKING.ACCOUNTSTATE.V1", "acc-2", "9F2C")
  :at(1)
assert(host.services:get("snapshot_storage_writer"):write(key, { data = "balance 10" }))
print("snapshot: " .. assert(host.services:get("snapshot_storage_reader"):read(key)).data)
host:stop()

-- The client was supplied, so stopping the host has left it open.
local audit = assert(client:create_container_if_not_exists("tributary-examples", "audit", "/day"))
print("audit:    " .. assert(audit:upsert_item({ id = "stopped", day = "monday" }, "monday")).id)
client:close()
