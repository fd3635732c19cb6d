-- Three servers pay into one guild bank and draw on it, all at once. No server owns the guild.
-- examples/run --local-cosmos examples/guild_bank.lua
local servers = require("examples.support.servers")
local tributary = require("tributary")

local MEMBER = { name = "GAME.WORLD.MEMBER.V1", history = false, leases = true }
local GUILD = { name = "GAME.WORLD.GUILD.V1", history = false, leases = true }
local NAMES = { "ada", "bo", "cy" }

function MEMBER.default()
  return { gold = 100 }
end

function GUILD.default()
  return { gold = 0, leader = "ada" }
end

local host = assert(tributary.open(servers.store, { types = { MEMBER, GUILD } }))
local members, guilds = host:states(MEMBER.name), host:states(GUILD.name)

local function deposit(lease, gold)
  return host:transact({ lease, guilds:ref("red") }, function(_, member, guild)
    if member.gold < gold then
      return false, "you are too poor"
    end
    member.gold, guild.gold = member.gold - gold, guild.gold + gold
  end)
end

local function withdraw(lease, gold)
  return host:transact({ lease, guilds:ref("red") }, function(tx, member, guild)
    if guild.gold < gold then
      return false, "the bank is too poor"
    end
    member.gold, guild.gold = member.gold + gold, guild.gold - gold
    tx:send(members:ref(guild.leader), { who = lease.entity_id, withdrew = gold })
  end)
end

if servers.role then
  local lease = assert(members:acquire(servers.role))
  for _ = 1, 5 do
    assert(deposit(lease, 10))
  end
  assert(withdraw(lease, 20))
  print(("%s asks for 1000: %s"):format(servers.role, select(2, withdraw(lease, 1000))))
  assert(host:stop())
  return
end

assert(guilds:delete("red")) -- from an earlier run
for _, name in ipairs(NAMES) do
  assert(members:delete(name))
end
local running = {}
for position, name in ipairs(NAMES) do
  running[position] = servers.start(name)
end
for _, await in ipairs(running) do
  io.write(await())
end

local withdrawn = 0
local leader = assert(members:acquire("ada", {
  on_message = function(_, notice)
    withdrawn = withdrawn + notice.withdrew
  end,
}))
assert(leader:poll())
print(("the bank has %d gold"):format(assert(guilds:load("red")).state.gold))
print(("its leader has %d, and was told of %d withdrawn"):format(leader.state.gold, withdrawn))
assert(host:stop())
servers.clean_up()
