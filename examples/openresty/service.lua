-- One host, built before nginx forks, serves every request of every worker.
local tributary = require("tributary")

local service = {}
local players

local PAGE_SIZE = 20
local STATUSES = { argument = 400, concurrency = 409, precondition_failed = 412, throttled = 429 }
local UNMET = { code = "precondition_failed", message = "the request's conditions do not hold" }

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
    ngx.status = ngx.HTTP_NOT_MODIFIED -- ngx.exit(304) would drop the ETag
    return ngx.send_headers()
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

-- nginx would test a condition against the reply, after the write, and refuse what has been done.
local function take_header(name)
  local value = ngx.var["http_" .. name:gsub("-", "_")]
  ngx.req.clear_header(name)
  return value
end

local function lists(etags, record)
  for etag in etags:gmatch("[^%s,]+") do
    if record and (etag == "*" or etag == record.etag) then
      return true
    end
  end
  return false
end

-- Turns the request's conditions into the `if_match` of an update, which takes one etag or "*".
-- It gives false if they hold only while there is no such player.
local function required_etag(id)
  local match, none_match = take_header("if-match"), take_header("if-none-match")
  local since = ngx.parse_http_time(take_header("if-unmodified-since") or "")
  if not (none_match or since or (match or ""):find(",")) then
    return match
  end
  local record, _, failure = players:load(id, { timeout = 5 })
  if
    failure
    or (match and not lists(match, record))
    or (not match and since and record and record.modified_at > since)
    or (none_match and lists((none_match:gsub("W/", "")), record))
  then
    return nil, failure or UNMET
  end
  return record and record.etag or false
end

function service.add_gold(id)
  local etag, failure = required_etag(id)
  if failure then
    return reply(nil, failure)
  end
  respond(players:update(id, function(player)
    if player and etag == false then
      return nil, UNMET
    end
    player = player or { gold = 0 }
    player.gold = player.gold + 1
    return player
  end, { timeout = 5, max_attempts = 8, if_match = etag or nil }))
end

return service
