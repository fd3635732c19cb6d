-- A bank account's snapshots: write, read back, latest, prune.
local tributary = require("tributary")

local connection_string = os.getenv("TRIBUTARY_CONNECTION_STRING")
local path = not connection_string and os.tmpname()

local silo = tributary.silo_builder()
silo:use_mississippi(function(runtime)
  if connection_string then
    runtime:add_cosmos_snapshot_storage_provider(connection_string, function(snapshot)
      snapshot.database_id = "tributary-examples"
    end)
  else
    runtime:add_sqlite_snapshot_storage_provider(path)
  end
end)
local host = silo:build()
assert(host:start())
local store = host.services:get("snapshot_storage_provider")
print("store:     " .. store.format)

local stream = assert(
  tributary.stream_key(
    "SPRING.BANKING.ACCOUNT",
    tributary.storage_name("SPRING", "BANKING", "ACCOUNTSTATE"),
    "acc-1",
    tributary.reducers_hash({ "Spring.DepositReducer", "Spring.WithdrawalReducer" })
  )
)

for version = 1, 12 do
  local data = tributary.json.encode({ Balance = version * 25 })
  assert(
    store:write(
      stream:at(version),
      tributary.envelope({ data = data, data_content_type = "application/json" })
    )
  )
end
print("wrote:     versions " .. table.concat(assert(store:versions(stream)), " "))
print("version 3: " .. assert(store:read(stream:at(3))).data)

local latest = assert(store:latest(stream))
print(("latest:    %s, at version %d"):format(latest.data, latest.key.version))

local removed = assert(store:prune(stream, { 5 }))
print(
  ("pruned:    %d, which leaves %s"):format(
    removed,
    table.concat(assert(store:versions(stream)), " ")
  )
)

host:stop()
if path then
  os.remove(path)
end
