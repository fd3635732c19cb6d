local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended = hosts.attended

local function grant(player)
  player.gold = player.gold + 100
end

for store in pairs(hosts.STORES) do
  describe("a held record on " .. store .. " that goes back in time #drivers", function()
    local game = games.on(store)
    local host, lease, earlier

    local function play(leases)
      local players
      players, host = game.server(leases)
      assert(players:update("p", games.new_player))
      local life = game.header("p").life
      earlier = { ["a copy from before the lease"] = game.payload("p") }
      earlier["a late copy of its create"] = require("tributary.core").frame.write(
        tributary.json.encode({ life = life, writes = 1, write_ids = { life } })
      )
      lease = game.join(players, "p")
      earlier["the write before its last"] = game.payload("p")
      assert(lease:once("receipt", grant))
    end

    for _, past in ipairs({
      "a copy from before the lease",
      "a late copy of its create",
      "the write before its last",
    }) do
      it(
        "to " .. past .. " ends an idle lease, and the game is told",
        attended(function()
          play({ duration = 0.3, autosave = 600 })
          game.plant("p", earlier[past])
          assert.equal("taken unsaved", game.ending("p"))
          assert.same({ false, 0 }, { lease:is_held(), game.stored("p").gold })
        end)
      )
    end

    for _, method in ipairs({ "save", "release" }) do
      it("makes " .. method .. " fail, and not time out", function()
        play()
        game.plant("p", earlier["the write before its last"])
        lease.state.gold = 101
        expect.failure("conflict", "", lease[method](lease, { timeout = 10 }))
        assert.same({ false, 0 }, { lease:is_held(), game.stored("p").gold })
      end)
    end

    it("does not keep a host from stopping", function()
      play()
      game.plant("p", earlier["the write before its last"])
      local stopped, message, failure = host:stop({ timeout = 10 })
      assert.is_nil(stopped)
      assert.not_equal("timeout", failure.code, message)
      assert.equal("taken unsaved", game.ending("p"))
    end)

    it("ends the lease although mail has since raised its count of writes", function()
      play()
      game.plant("p", earlier["the write before its last"])
      local other = game.server()
      assert(other:send("p", 1) and other:send("p", 2))
      lease.state.level = 2
      assert.equal("taken", expect.failure("conflict", "", lease:save({ timeout = 10 })).reason)
      assert.equal("taken unsaved", game.ending("p"))
      assert.is_nil((lease:once("receipt", grant)))
      assert.same({ 100, 0 }, { lease.state.gold, game.stored("p").gold })
    end)
  end)
end

describe("a read from a replica that lags #drivers", function()
  local game = games.on("a custom provider")

  -- The next read gives that envelope. The function that it returns counts the reads from then on.
  local function read_once(envelope)
    local provider, reads = game.place("p"), 0
    local read = provider.read
    function provider.read(...)
      reads = reads + 1
      if reads == 1 then
        return envelope
      end
      return read(...)
    end
    return function()
      return reads
    end
  end

  local function stored_envelope()
    local provider, key = game.place("p")
    return provider:read(key)
  end

  for what, is_absent in pairs({ ["no record"] = true, ["an earlier write"] = false }) do
    it(
      "does not end a lease by showing " .. what,
      attended(function()
        local lease = game.join(game.server({ duration = 0.3, autosave = 600 }), "p")
        local envelope = not is_absent and stored_envelope() or nil
        assert(lease:once("receipt", grant))
        local reads = read_once(envelope)
        games.eventually(function()
          return reads() >= 3 or game.lost.p
        end)
        assert.same({}, game.lost)
        lease.state.gold = 5
        assert.same({ true, 5 }, { lease:save(), game.stored("p").gold })
      end)
    )

    it(
      "does not cost a newcomer its handover by showing " .. what,
      attended(function()
        local players, other = game.server({ duration = 3, autosave = 600 }), game.server()
        assert(players:update("p", games.new_player))
        local envelope = not is_absent and stored_envelope() or nil
        game.join(players, "p").state.gold = 25
        read_once(envelope)
        assert.equal(25, assert(other:acquire("p")).state.gold)
        assert.equal("handed_over", game.ending("p"))
      end)
    )
  end
end)

describe("a load with the session token of a trade's writer", function()
  local game = games.on("Cosmos")

  it("shows the trade, although its first participant is in another range", function()
    -- The gateway picks a range by the last character of the partition key.
    local function server()
      local guild = { name = "GAME.WORLD.GUILD.V1", history = false, leases = games.QUIET }
      return game.server(
        nil,
        { reducers_hash = "A" },
        fixtures.merge(guild, { reducers_hash = "B" })
      )
    end
    local players, host = server()
    local readers = server()
    game.gateway:call("repartition", { database = "db", container = "saves", split = 1 })
    local guild, player =
      game.join(host:states("GAME.WORLD.GUILD.V1"), "g"), game.join(players, "p")
    guild.state, player.state.gold = { gold = -5 }, 5
    assert(host:save_together({ guild, player }))
    game.gateway:configure({ stale_reads = true })
    local token = host.services:get("snapshot_storage_provider"):session_token()
    assert.equal(5, assert(readers:load("p", { session_token = token })).state.gold)
  end)
end)
