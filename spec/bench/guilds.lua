-- `transact` against the specs' gateway over TLS, at 10 ms a request. First one server has a guild to itself.
-- Then four share one, each with a player who pays in as fast as it can.
local Gateway = require("spec.support.gateway")
local report = require("spec.bench.report")
local tributary = require("tributary")

local LATENCY, ALONE, SERVERS, SECONDS = 0.01, 50, 4, 15
local types = {}
for position, name in ipairs({ "GAME.WORLD.PLAYER.V1", "GAME.WORLD.GUILD.V1" }) do
  types[position] = { name = name, history = false, leases = true }
  types[position].default = function()
    return { gold = 0, notes = ("x"):rep(4000) }
  end
end

local gateway, loop = Gateway.start(), tributary.loop()

-- It gives a function that pays in, and one that reads; each gives the milliseconds that it took.
local function join(number)
  local host = assert(
    tributary.open(
      "cosmos:bench/guilds",
      { types = types, connection_string = gateway.connection_string }
    )
  )
  local players, red = host:states(types[1].name), host:states(types[2].name):ref("red")
  local lease = assert(players:acquire("player-" .. number))
  local function time(fn, ...)
    local started = tributary.now()
    assert(fn(...))
    return (tributary.now() - started) * 1000
  end
  local function pay_in(_, player, guild)
    player.gold, guild.gold = player.gold - 1, guild.gold + 1
  end
  return function()
    return time(host.transact, host, { lease, red }, pay_in)
  end, function()
    return time(players.load, players, "player-" .. number)
  end
end

local function alone()
  local pay, read = join(0)
  local payments, reads = {}, {}
  for round = 1, ALONE do
    payments[round] = pay()
    tributary.sleep(0.1) -- so that the hold is let go
    reads[round] = read()
  end
  report.row({ "A read", report.spread(reads) })
  report.row({ "A transaction, alone", report.spread(payments) })
  return report.percentile(payments, 0.5) / report.percentile(reads, 0.5)
end

local function together()
  local functions, payments = {}, {}
  local stop_at = tributary.now() + SECONDS
  for number = 1, SERVERS do
    local pay = join(number)
    functions[number] = function()
      local count = 0
      while tributary.now() < stop_at do
        local milliseconds = pay()
        payments[#payments + 1], count = milliseconds, count + 1
      end
      return count
    end
  end
  local started = tributary.now()
  local counts = assert(tributary.all(functions))
  report.row({ "A transaction, on one of four servers", report.spread(payments) })
  return #payments / (tributary.now() - started), math.min(table.unpack(counts)) / #payments
end

gateway:configure({ latency = LATENCY })
report.headings({ "Milliseconds of", "Median", "99th percentile", "Longest" })
local round_trips = loop:spawn(alone):wait()
local rate, share = loop:spawn(together):wait()
print(
  ("\nAlone, it takes %.1f round trips. Four servers make %.0f a second, and the least gets %.0f%%."):format(
    round_trips,
    rate,
    share * 100
  )
)
gateway:stop()
