-- A sale between players on different servers. Neither server can touch the other's player, so the item
-- and the best bid wait in escrow, in an entity of their own. What leaves it, leaves as a message.
-- examples/run --local-cosmos examples/auction_house.lua
local servers = require("examples.support.servers")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.BIDDER.V1", history = false, leases = true }
local AUCTION = { name = "GAME.WORLD.AUCTION.V1", history = false, leases = true }

function PLAYER.default(id)
  return { gold = 100, swords = id == "ada" and 1 or 0 }
end

function AUCTION.default()
  return { phase = "new" }
end

local host = assert(tributary.open(servers.store, { types = { PLAYER, AUCTION } }))
local players, auctions = host:states(PLAYER.name), host:states(AUCTION.name)
local lot = auctions:ref("lot-7")

local function join(id)
  return assert(players:acquire(id, {
    on_message = function(lease, parcel)
      lease.state.gold = lease.state.gold + (parcel.gold or 0)
      lease.state.swords = lease.state.swords + (parcel.swords or 0)
    end,
  }))
end

local function offer_sword(lease)
  return host:transact({ lease, lot }, function(_, seller, auction)
    if auction.phase ~= "new" or seller.swords == 0 then
      return false, "it cannot be offered"
    end
    seller.swords = seller.swords - 1
    auction.phase, auction.seller, auction.bid = "open", lease.entity_id, 0
  end)
end

local function bid(lease, gold)
  return host:transact({ lease, lot }, function(tx, bidder, auction)
    if auction.phase ~= "open" or gold <= auction.bid or gold > bidder.gold then
      return false, "the bid is refused"
    elseif auction.bidder then
      tx:send(players:ref(auction.bidder), { gold = auction.bid })
    end
    bidder.gold = bidder.gold - gold
    auction.bidder, auction.bid = lease.entity_id, gold
  end)
end

-- Any server may do this, and more than one may try.
local function close()
  return host:transact({ lot }, function(tx, auction)
    if auction.phase ~= "open" then
      return false, "it is closed already"
    end
    auction.phase = "closed"
    tx:send(players:ref(auction.bidder or auction.seller), { swords = 1 })
    tx:send(players:ref(auction.seller), { gold = auction.bid })
  end)
end

if servers.role then
  local id, gold = servers.role:match("(%a+) bids (%d+)")
  assert(bid(join(id), tonumber(gold)) ~= nil) -- it is false if the other bid more, and came first
  assert(host:stop())
  return
end

for _, id in ipairs({ "ada", "bo", "cy", "lot-7" }) do
  assert(host:erase(id)) -- from an earlier run
end
local ada = join("ada")
assert(offer_sword(ada))
local await_bo, await_cy = servers.start("bo bids 30"), servers.start("cy bids 45")
await_bo()
await_cy()
assert(close())

for _, lease in ipairs({ ada, join("bo"), join("cy") }) do
  assert(lease:poll()) -- a script takes in its mail here; in a loop that happens by itself
  print(
    ("%s has %d gold and %d swords"):format(lease.entity_id, lease.state.gold, lease.state.swords)
  )
end
assert(host:stop())
servers.clean_up()
