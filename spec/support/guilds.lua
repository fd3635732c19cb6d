-- Game servers with players and guilds, for the specs of `transact`.
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")

local guilds = {}

guilds.GUILD = {
  name = "GAME.WORLD.GUILD.V1",
  history = false,
  leases = games.QUIET,
  default = function()
    return { gold = 100 }
  end,
}

-- A function for `transact` that moves gold from its second state to its first.
function guilds.withdraw(gold)
  return function(_, player, guild)
    if guild.gold < gold then
      return false, "too poor"
    end
    player.gold, guild.gold = player.gold + gold, guild.gold - gold
  end
end

-- One more server of `game`: its host, its two types, and `withdraw(lease, gold, options)` on "red".
function guilds.server(game, leases, guild)
  local definition = fixtures.merge(fixtures.merge({}, guilds.GUILD), guild)
  local players, host = game.server(leases, nil, definition)
  local server = { host = host, players = players, guilds = host:states(definition.name) }
  server.red = server.guilds:ref("red")
  function server.withdraw(lease, gold, options)
    return host:transact({ lease, server.red }, guilds.withdraw(gold), options)
  end
  function server.bank()
    return server.guilds:load("red").state.gold
  end
  return server
end

return guilds
