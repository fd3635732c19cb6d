-- Keeps a second store current: here in memory, where a report can read it without costing the
-- account anything. It runs on your account if there is a connection string, and else on SQLite.
local tributary = require("tributary")

local STORE = os.getenv("TRIBUTARY_CONNECTION_STRING") and "cosmos:tributary-examples/snapshots"
  or "sqlite::memory:"
local PLAYER = { name = "GAME.MIRROR.PLAYER.V1", history = false }

local host = assert(tributary.open(STORE, { types = { PLAYER } }))
local mirror = assert(tributary.open("sqlite::memory:", { types = { PLAYER } }))
local source = host.services:get("snapshot_storage_provider")
local target = mirror.services:get("snapshot_storage_provider")

-- After a failure the same rows come again, and writing one twice does no harm.
local function copy(rows)
  for _, row in ipairs(rows) do
    assert(target:write(row.key, row))
    print("copied " .. row.key.stream.entity_id)
  end
end

-- The mirror keeps the follower's position, so a new mirror starts from the beginning, and the source
-- is only read. Deletions do not arrive: erase a player in both.
local function follow()
  return assert(source:follow(copy, {
    name = "mirror",
    checkpoints = mirror,
    from = "beginning",
    filter = { snapshot_storage_name = PLAYER.name },
    raw = true, -- each record exactly as it is stored
  }))
end

local function set_gold(id, gold)
  assert(host:states(PLAYER.name):update(id, function()
    return { gold = gold }
  end))
end

set_gold("ada", 10)
local follower = follow()
assert(follower:caught_up()) -- in a loop or in nginx, it would also run by itself
set_gold("bo", 20)
assert(follower:caught_up())
assert(follower:stop())

print("stopped")
set_gold("ada", 30)

follower = follow()
assert(follower:caught_up())
for _, id in ipairs({ "ada", "bo" }) do
  print(("the mirror's %s has %d gold"):format(id, mirror:states(PLAYER.name):load(id).state.gold))
end

assert(host:stop()) -- which stops its followers
assert(mirror:stop())
