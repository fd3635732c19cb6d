-- Plays the .NET host for an hour: a new snapshot of acc-1 every second.
local tributary = require("tributary")

local host = assert(tributary.open(os.getenv("STORE")))
local store = host.services:get("snapshot_storage_provider")
local stream = assert(
  tributary.stream_key(
    "BANK.RETAIL.ACCOUNT",
    "BANK.RETAIL.BALANCE.V1",
    "acc-1",
    os.getenv("REDUCERS_HASH")
  )
)
store:changes({}) -- this gives a SQLite file its feed, which a read_only host cannot do
print("ready")
io.stdout:flush()

for version = 1, 3600 do
  local data = assert(tributary.json.encode({ Balance = 25 * version }))
  assert(store:write(stream:at(version), { data = data, data_content_type = "System.Text.Json" }))
  tributary.sleep(1)
end
assert(host:stop())
