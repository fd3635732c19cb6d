-- Each thread adds 25 to one counter, and none of the additions is lost.
local tributary = require("tributary")

local path, connection_string = ..., os.getenv("TRIBUTARY_CONNECTION_STRING")

local silo = tributary.silo_builder()
silo:use_mississippi(function(runtime)
  if connection_string then
    runtime:add_cosmos_snapshot_storage_provider(
      connection_string,
      { database_id = "tributary-examples" }
    )
  else
    runtime:add_sqlite_snapshot_storage_provider(path)
  end
  runtime:add_snapshot_type({
    name = "GAME.WORLD.VISITS.V1",
    brook_name = "GAME.WORLD",
    history = false,
  })
end)
local host = silo:build()
assert(host:start())

local record
for _ = 1, 25 do
  record = assert(host:states("GAME.WORLD.VISITS.V1"):update("lobby", function(visits)
    return (visits or 0) + 1
  end, { max_attempts = 100 }))
end
host:stop()
return "last saw " .. record.state
