-- One host, built before nginx forks, serves every request of every worker.
local tributary = require("tributary")

local service = {}
local players

local STATUSES = { argument = 400, concurrency = 409, throttled = 429 }

function service.start()
  local silo = tributary.silo_builder()
  silo.services:configure("cosmos_client_options", function(options)
    options.session_store = ngx.shared.tributary_sessions
  end)
  silo:use_mississippi(function(runtime)
    runtime:add_cosmos_snapshot_storage_provider(
      os.getenv("TRIBUTARY_CONNECTION_STRING"),
      { database_id = "tributary-examples" }
    )
    runtime:add_snapshot_type({
      name = "GAME.WORLD.PLAYER.V1",
      brook_name = "GAME.WORLD.PLAYER",
      history = false,
    })
  end)
  local host = silo:build()
  assert(host:start())
  players = host:states("GAME.WORLD.PLAYER.V1")
end

local function respond(record, message, failure)
  if record == false then
    return ngx.exit(ngx.HTTP_NOT_MODIFIED)
  elseif failure then
    ngx.log(ngx.WARN, message)
  end
  ngx.header.etag = record and record.etag
  ngx.status = record and 200 or failure and (STATUSES[failure.code] or 503) or 404
  ngx.header.content_type = "application/json"
  ngx.say(
    tributary.json.encode(
      record and record.state or { error = failure and failure.code or "absent" }
    )
  )
end

-- The client's etag goes on to Cosmos, so an unchanged player's payload is never moved.
function service.show(id)
  local known = (ngx.var.http_if_none_match or ""):match('"[^"]+"')
  ngx.header.etag = known
  respond(players:load(id, { timeout = 5, if_none_match = known }))
end

function service.add_gold(id)
  respond(players:update(id, function(player)
    player = player or { gold = 0 }
    player.gold = player.gold + 1
    return player
  end, { timeout = 5, max_attempts = 8 }))
end

return service
