-- A purchase that is granted once, for ever. An entity remembers only its last 100 operation ids, so a
-- receipt that must outlast those is an entity of its own.
-- examples/run --local-cosmos examples/receipts.lua
local servers = require("examples.support.servers")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.BUYER.V1", history = false, leases = true }
local RECEIPT = { name = "GAME.SHOP.RECEIPT.V1", history = false, leases = true }

function PLAYER.default()
  return { gems = 0 }
end

function RECEIPT.default()
  return { is_redeemed = false }
end

local host = assert(tributary.open(servers.store, { types = { PLAYER, RECEIPT } }))
local players, receipts = host:states(PLAYER.name), host:states(RECEIPT.name)

local function redeem(lease, receipt_id)
  return host:transact({ lease, receipts:ref(receipt_id) }, function(_, player, receipt)
    if receipt.is_redeemed then
      return false
    end
    receipt.is_redeemed, player.gems = true, player.gems + 500
  end)
end

if servers.role then
  local granted, problem = redeem(assert(players:acquire(servers.role)), "order-1001")
  io.write(granted and "granted" or problem or "refused")
  assert(host:stop())
  return
end

for _, id in ipairs({ "ada", "bo", "order-1001" }) do
  assert(host:erase(id)) -- from an earlier run
end
local await_ada, await_bo = servers.start("ada"), servers.start("bo")
local outcomes = { await_ada(), await_bo() }
table.sort(outcomes)
print("two accounts try one receipt at once: " .. table.concat(outcomes, " and "))

assert(host:erase("ada") and host:erase("bo"))
print("a new account tries it later: " .. servers.start("ada")())
assert(host:stop())
servers.clean_up()
