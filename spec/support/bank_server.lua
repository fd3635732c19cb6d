-- lua spec/support/bank_server.lua STORE NAME
-- A real server process. Its player NAME pays into the guild "red", and draws on it. It prints
-- whatever must never happen, and each lease that it loses.
local tributary = require("tributary")

local store, name = ...
local LIFETIME = 1800
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { duration = 1 } }
local GUILD = { name = "GAME.WORLD.GUILD.V1", history = false, leases = true }

function PLAYER.default()
  return { gold = 100, operations = 0 }
end

function GUILD.default()
  return { gold = 0, operations = 0 }
end

local options = { types = { PLAYER, GUILD }, logger = tributary.logger(function() end) }
local host = assert(tributary.open(store, options))
local players, red = host:states(PLAYER.name), host:states(GUILD.name):ref("red")
local random = require("spec.support.random")(math.floor(tributary.now() * 1000) % 2 ^ 30)
io.stdout:setvbuf("line")

-- A withdrawal is paid in two parts, one of them by mail.
local function move(gold, tx, player, guild)
  if guild.gold < 0 then
    print("the bank is below zero")
  end
  if guild.gold < gold or player.gold < -gold then
    return false
  end
  local mailed = gold > 0 and 1 or 0
  guild.gold, player.gold = guild.gold - gold, player.gold + gold - mailed
  guild.operations, player.operations = guild.operations + 1, player.operations + 1
  return mailed == 0 or tx:send(players:ref(name), mailed)
end

local function play()
  while true do
    local lease = players:held(name)
      or players:acquire(name, {
        on_message = function(held, gold)
          held.state.gold = held.state.gold + gold
        end,
        on_lost = function(_, reason)
          print("lost: " .. reason)
        end,
      })
    local gold = random(2) == 1 and random(9) or -random(9)
    if lease then
      host:transact({ lease, red }, function(...)
        return move(gold, ...)
      end)
    end
    tributary.sleep(0.002)
  end
end

tributary.loop():spawn(play):wait({ timeout = LIFETIME })
