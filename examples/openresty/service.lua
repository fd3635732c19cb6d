-- One host, built before nginx forks, serves every request of every worker.
local tributary = require("tributary")

local service = {}
local players

local PAGE_SIZE = 20
local STATUSES = { argument = 400, concurrency = 409, precondition_failed = 412, throttled = 429 }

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
      indexes = {
        gold = function(player)
          return player.gold
        end,
      },
    })
  end)
  local host = silo:build()
  assert(host:start())
  players = host:states("GAME.WORLD.PLAYER.V1")
end

local function reply(body, failure)
  if failure then
    ngx.log(ngx.WARN, failure.message)
  end
  ngx.status = body and 200 or failure and (STATUSES[failure.code] or 503) or 404
  ngx.header.content_type = "application/json"
  ngx.say(tributary.json.encode(body or { error = failure and failure.code or "absent" }))
end

local function respond(record, _, failure)
  if record == false then
    return ngx.exit(ngx.HTTP_NOT_MODIFIED)
  end
  ngx.header.etag = record and record.etag
  reply(record and record.state, failure)
end

-- The richest first. A client passes `next` back as ?page=, to any worker. A wrong one gets a 400.
function service.list()
  local rows, continuation, failure = players
    :find(
      { order_by = "gold", descending = true },
      { page_size = PAGE_SIZE, continuation = ngx.var.arg_page, timeout = 5 }
    )
    :page()
  reply(rows and { players = tributary.json.array(rows), next = continuation }, failure)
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
  end, { timeout = 5, max_attempts = 8, if_match = ngx.var.http_if_match }))
end

return service
