-- A leaderboard, "my rank" and a guild's members, without loading a single player.
-- examples/run --local-cosmos examples/leaderboard.lua
local tributary = require("tributary")

local STORE = os.getenv("TRIBUTARY_CONNECTION_STRING") and "cosmos:tributary-examples/snapshots"
  or "sqlite::memory:"
local PLAYER = { name = "GAME.ARENA.PLAYER.V1", history = false, leases = true, indexes = {} }

function PLAYER.default()
  return { score = 0 }
end

function PLAYER.indexes.score(player)
  return player.score
end

function PLAYER.indexes.guild(player)
  return player.guild -- nil leaves a player out of this index
end

local host = assert(tributary.open(STORE, { types = { PLAYER } }))
local players = host:states(PLAYER.name)

-- Every save stores the index values with the state.
for id, result in pairs({
  ada = { score = 900, guild = "red" },
  bo = { score = 750, guild = "blue" },
  cy = { score = 610 },
  di = { score = 480, guild = "red" },
  ed = { score = 480, guild = "blue" },
  flo = { score = 120, guild = "red" },
}) do
  local lease = assert(players:acquire(id))
  lease.state.score, lease.state.guild = result.score, result.guild
  assert(lease:release())
end

local best = assert(players:find({ order_by = "score", descending = true, limit = 3 }):all())
for place, row in ipairs(best) do
  print(("%d. %-3s %d"):format(place, row.entity_id, row.values.score))
end

-- Players with the same score share a rank.
local mine = assert(players:load("di")).state.score
local rank = assert(players:count({ where = { score = { above = mine } } })) + 1
print(("di is number %d of %d"):format(rank, assert(players:count())))

-- A client sends the continuation back for the next page, and any server can take it.
local MEMBERS = { where = { guild = "red" }, order_by = "score", descending = true }
local page, continuation
repeat
  page, continuation =
    assert(players:find(MEMBERS, { page_size = 2, continuation = continuation }):page())
  for _, row in ipairs(page) do
    print(("red: %s"):format(row.entity_id))
  end
until not continuation

assert(host:stop())
