-- Game servers on one store, which note how their leases end, and an operator who can plant records.
local assert = require("luassert")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local games = {}

games.PLAYER = "GAME.WORLD.PLAYER.V1"
-- Nothing comes due while a spec runs.
games.QUIET = { duration = 600, autosave = 600 }
games.OUTAGE = { seed = 1, rate = 1, rules = { { status = 503 } } }

function games.new_player()
  return { gold = 0 }
end

function games.take_gold(lease, gold)
  lease.state.gold = lease.state.gold + gold
end

function games.eventually(condition)
  return fixtures.eventually(condition, 15)
end

-- For a describe block. It has all that `hosts.servers` gives.
function games.on(store_name)
  local game, operator = hosts.servers(store_name), nil
  require("busted").before_each(function()
    game.lost, operator = {}, nil
  end)

  -- The players and the host of a new server.
  function game.server(leases, more, ...)
    local definition = { default = games.new_player, leases = leases or games.QUIET }
    return game.open(fixtures.merge(definition, more), ...)
  end

  -- `game.lost[id]` then says how the lease ended, as "taken" or "taken unsaved".
  function game.join(players, id, options)
    local lost = game.lost
    local function on_lost(_, reason, failure)
      local ending = reason .. (failure and " " .. tostring(failure.reason) or "")
      lost[id] = lost[id] and lost[id] .. ", and again " .. ending or ending
    end
    local lease, message = players:acquire(id, fixtures.merge({ on_lost = on_lost }, options))
    return lease or error(message, 2)
  end

  function game.ending(id)
    return games.eventually(function()
      return game.lost[id]
    end)
  end

  -- The store of a server that no spec stops, the entity's key in it, and that server's players.
  function game.place(id)
    operator = operator or { game.server() }
    local players, host = operator[1], operator[2]
    return host.services:get("snapshot_storage_provider"), players:stream(id):at(0), players
  end

  function game.stored(id)
    return assert(select(3, game.place(id)):load(id)).state
  end

  function game.await_gold(id, gold)
    games.eventually(function()
      return game.stored(id).gold == gold
    end)
  end

  function game.payload(id)
    local store, key = game.place(id)
    return (store:read(key) or {}).data
  end

  function game.header(id)
    return tributary.json.decode(frame.read(game.payload(id)).header)
  end

  function game.plant(id, payload)
    local store, key = game.place(id)
    local envelope = { data = payload, data_content_type = "application/vnd.tributary.frame" }
    assert(store:write(key, envelope, {}))
  end

  -- Changes fields of a stored header.
  function game.revise(id, changes)
    local header = tributary.json.encode(fixtures.merge(game.header(id), changes))
    game.plant(id, frame.write(header, frame.read(game.payload(id)).state))
  end

  function game.log()
    return table.concat(game.lines, "\n")
  end

  -- Waits until the gateway has seen so many more requests of that method.
  function game.await_requests(method, count)
    games.eventually(function()
      count = count - #game.gateway:requests(method)
      return count <= 0
    end)
  end

  return game
end

return games
