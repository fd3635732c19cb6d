-- The host that the two game examples share: on Cosmos if there is a connection string, and
-- otherwise on a SQLite file that lasts for the run.
local tributary = require("tributary")

local connection_string = os.getenv("TRIBUTARY_CONNECTION_STRING")

local silo = tributary.silo_builder()
silo:use_mississippi(function(runtime)
  if connection_string then
    runtime:add_cosmos_snapshot_storage_provider(
      connection_string,
      { database_id = "tributary-examples" }
    )
  else
    local path = os.tmpname()
    runtime:add_sqlite_snapshot_storage_provider(path)
    silo.services:add_hosted_service(function()
      return {
        start = function() end,
        close = function()
          os.remove(path)
        end,
      }
    end)
  end
  runtime:add_snapshot_type({
    name = "GAME.WORLD.PLAYER.V1",
    brook_name = "GAME.WORLD.PLAYER",
    history = false,
  })
end)
return silo:build()
