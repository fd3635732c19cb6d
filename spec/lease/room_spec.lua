local games = require("spec.support.game")

local RECORD_BYTES = 1536 * 1024

local function player_of(bytes)
  return { gold = 0, text = ("x"):rep(bytes) }
end

for _, store in ipairs({ "Cosmos", "SQLite" }) do
  describe("a large player on " .. store .. " #once", function()
    local game = games.on(store)

    for _, order in ipairs({ { "small", "big" }, { "big", "small" } }) do
      it("trades when the " .. order[1] .. " one is named first", function()
        local players, host = game.server()
        local leases = { small = game.join(players, "small"), big = game.join(players, "big") }
        leases.big.state = player_of(800 * 1024)
        assert(leases.big:save())
        leases.small.state.gold, leases.big.state.gold = -5, 5
        assert(host:save_together({ leases[order[1]], leases[order[2]] }))
        assert.same(
          { -5, 5, {} },
          { game.stored("small").gold, game.stored("big").gold, game.lost }
        )
      end)
    end
  end)
end

describe("a record that is nearly full #once", function()
  local game = games.on("SQLite")
  local players

  before_each(function()
    players = game.server()
  end)

  local function store(bytes)
    return players:update("p", function()
      return player_of(bytes)
    end)
  end

  -- Leaves the largest state that `save(bytes)` accepts stored, and gives its size.
  local function store_the_most(save)
    local fits, too_much = RECORD_BYTES - 256 * 1024, RECORD_BYTES
    while too_much - fits > 1 do
      local bytes = math.floor((fits + too_much) / 2)
      local stored, message, failure = save(bytes)
      assert(stored or failure.code == "too_large", message)
      fits, too_much = stored and bytes or fits, stored and too_much or bytes
    end
    return fits
  end

  local function expect_a_session()
    local lease = game.join(game.server(), "p")
    lease.state.gold = 9
    assert(lease:save())
    assert(lease:release())
    assert.equal(9, game.stored("p").gold)
  end

  it("refuses mail while a lease and a save still fit", function()
    assert(store(1350000))
    local refusals = {}
    for position, bytes in ipairs({ 16000, 2000, 200, 1 }) do
      for _ = 1, 30 do
        local sent, _, failure = players:send("p", ("m"):rep(bytes))
        if not sent then
          refusals[position] = failure.code .. " " .. tostring(failure.reason)
          break
        end
      end
    end
    expect_a_session()
    local full = "too_large mailbox"
    assert.same({ full, full, full, full }, refusals)
  end)

  it("can be acquired and saved with the largest state that update accepts", function()
    store_the_most(store)
    expect_a_session()
  end)

  it("can be asked for, and taken, with the largest state that a holder can save", function()
    local lease = game.join(game.server({ duration = 0.1 }), "p")
    store_the_most(function(bytes)
      lease.state = player_of(bytes)
      return lease:save()
    end)
    expect_a_session()
  end)

  it("takes the ids of once until one is a plain too_large, which changes nothing", function()
    assert(store(store_the_most(store) - 1000))
    local lease, gold = game.join(players, "p"), 0
    for number = 1, 30 do
      local granted, message, failure = lease:once(("x"):rep(250) .. number, function(player)
        player.gold = number % 10
      end)
      if not granted then
        assert.equal("too_large", failure.code, message)
        break
      end
      gold = number % 10
    end
    assert(lease:release())
    assert.equal(gold, game.stored("p").gold)
    expect_a_session()
  end)
end)
