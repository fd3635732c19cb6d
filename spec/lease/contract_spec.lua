local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually = hosts.attended, fixtures.eventually

local function new_player()
  return { gold = 0 }
end

for store in pairs(hosts.STORES) do
  describe("a lease on " .. store .. " #drivers", function()
    local servers = hosts.servers(store)
    local lost

    local function open(leases, more)
      return servers.open(
        fixtures.merge({ default = new_player, leases = leases or { duration = 3 } }, more)
      )
    end

    local function acquire(players, options)
      local own = {} -- an earlier spec's lease may end late
      lost = own
      return assert(players:acquire(
        "p",
        fixtures.merge({
          on_lost = function(lease, reason, failure)
            own[#own + 1] = lease.entity_id
              .. " "
              .. reason
              .. (failure and " " .. failure.reason or "")
          end,
        }, options)
      ))
    end

    -- As a holder whose process has stopped: nothing attends it.
    local function acquire_and_freeze(players)
      return hosts.unattended(acquire, players, { blocking = true })
    end

    local function stored_gold()
      return open():load("p").state.gold
    end

    it("is held by one caller, saved, and released", function()
      local players = open()
      local lease = acquire(players)
      assert.same({ true, true }, { lease:is_held(), players:held("p") == lease })
      assert.equal(
        "leased",
        expect.failure("conflict", "this process", players:acquire("p")).reason
      )
      lease.state.gold = 5
      assert.same({ true, 5 }, { lease:save(), stored_gold() })
      lease.state = { gold = 6 }
      assert.same({ true, true, 6 }, { lease:release(), lease:release(), stored_gold() })
      assert.same({ false, {} }, { lease:is_held(), lost, players:held("p") })
      assert.equal("released", expect.failure("conflict", "released", lease:save()).reason)
      assert.equal(6, acquire(players).state.gold)
    end)

    it("keeps saves and updates out, from any type, and lets loads through", function()
      local players, plain = open(), servers.open({})
      local before = assert(plain:update("p", new_player))
      acquire(players)
      for _, states in ipairs({ players, plain }) do
        assert.equal("leased", expect.failure("conflict", "", states:update("p", error)).reason)
        assert.equal("leased", expect.failure("conflict", "", states:save(states:load("p"))).reason)
      end
      assert.equal("leased", expect.failure("conflict", "", players:save(before)).reason)
    end)

    it("without a state loads as absent, and its default record can be saved", function()
      local players = servers.open({ leases = true })
      assert(acquire(players):release())
      expect.absent(players:load("p"))
      assert(players:save({ entity_id = "p", state = 1 }))
      assert(players:send("q", "hello"))
      local record = players:load("q", { default = new_player })
      assert.is_string(record.etag)
      assert(players:save(record))
      assert.equal(1, #servers.header("q").mail)
    end)

    it(
      "is autosaved",
      attended(function()
        acquire((open({ autosave = 0.05 }))).state.gold = 9
        local reader = open()
        eventually(function()
          return reader:load("p").state.gold == 9
        end)
      end)
    )

    it(
      "is handed over with its last change",
      attended(function()
        local first = acquire((open()))
        first.state.gold = 25
        assert.equal(25, assert(open():acquire("p")).state.gold)
        assert.same(
          { "p handed_over" },
          eventually(function()
            return lost[1] and lost
          end)
        )
        assert.same({ false, true }, { first:is_held(), first:release() })
      end)
    )

    it("is taken from a silent holder after its duration, who can then never save", function()
      local first, started = acquire_and_freeze(open({ duration = 0.3 })), tributary.now()
      local second = assert(open():acquire("p"))
      assert.is_true(tributary.now() - started >= 0.3)
      first.state.gold = 99
      assert.is_false(first:is_held())
      assert.equal("taken", expect.failure("conflict", "took", first:save()).reason)
      expect.failure("conflict", "took", first:release())
      assert.same(
        { "p taken unsaved" },
        eventually(function()
          return lost[1] and lost
        end)
      )
      assert.same({ true, 0 }, { second:release(), stored_gold() })
    end)

    it("goes to one of two newcomers", function()
      acquire_and_freeze(open({ duration = 1 }))
      local newcomers, endings = { open(), (open()) }, {}
      local function come(number)
        return function()
          local lease, _, failure = newcomers[number]:acquire("p")
          endings[#endings + 1] = lease and "won" or failure.code
        end
      end
      fixtures.together(come(1), come(2))
      table.sort(endings)
      assert.same({ "conflict", "won" }, endings)
    end)

    it("is not disturbed by an acquire that gave up", function()
      local first = acquire_and_freeze(open({ duration = 60 }))
      expect.failure("timeout", "", open():acquire("p", { timeout = 0.3 }))
      eventually(function()
        return not servers.header("p").lease.request
      end)
      assert.same({ true, true }, { first:save(), first:is_held() })
    end)

    it("is not asked for by a program whose schema is older", function()
      assert(acquire((open(nil, { migrations = { fixtures.merge } }))):save())
      expect.failure("invalid_operation", "schema 2", open():acquire("p"))
      assert.is_nil(servers.header("p").lease.request)
    end)

    it("binds nobody once it is abandoned", function()
      local first = acquire_and_freeze(open({ duration = 0.01 }))
      tributary.sleep(2)
      assert(open():update("p", new_player))
      expect.failure("conflict", "took", first:save())
    end)

    it("is waited for by a second acquire while it is being released", function()
      local players = open()
      local first = acquire(players)
      first.state.gold = 3
      fixtures.together(function()
        assert(first:release())
      end, function()
        assert.equal(3, assert(players:acquire("p")).state.gold)
      end)
    end)

    it(
      "lets go of a state that cannot be stored, and says so",
      attended(function()
        local players = open()
        local lease = acquire(players)
        lease.state.gold = 1
        assert(lease:save())
        lease.state.gold = print
        expect.failure("argument", "$.gold", lease:save())
        expect.failure("argument", "last saved state stands", lease:release())
        acquire(players).state.text = ("x"):rep(
          store == "a custom provider" and 0 or 1536 * 1024 - 100
        ) .. (store == "a custom provider" and "\255" or "")
        assert.same({ gold = 1 }, assert(open():acquire("p")).state)
        assert.same(
          { "p handed_over unsaved" },
          eventually(function()
            return lost[1] and lost
          end)
        )
      end)
    )

    it(
      "ends when its entity is deleted or restored, and never brings the old state back",
      attended(function()
        local players = open({ duration = 0.3, autosave = 600 }, { backups = true })
        local admin, lease = open(nil, { backups = true }), acquire(players)
        assert(lease:save())
        lease.state.gold = 50
        assert(admin:restore("p", admin:backups("p")[1]))
        assert.same(
          { "p handed_over", 0 },
          { eventually(function()
            return lost[1]
          end), stored_gold() }
        )
        acquire(players).state.gold = 60
        assert.equal(1, admin:delete("p"))
        assert.same(
          { "p deleted unsaved" },
          { eventually(function()
            return lost[1]
          end), servers.payload("p") }
        )
      end)
    )

    it("is released by host:stop, even after its loop was closed", function()
      local players, host = open()
      local loop = tributary.loop()
      local function join()
        for number = 1, 20 do
          assert(players:acquire("p" .. number)).state.gold = number
        end
      end
      if package.loaded.ngx or package.loaded["spec.loop"] then
        join()
      else
        loop:spawn(join):wait()
        assert.is_true(loop:run())
        loop:close()
      end
      assert.is_true(host:stop())
      expect.failure("invalid_operation", "stopped", players:acquire("p"))
      local reader = open()
      for number = 1, 20 do
        assert.same(
          { number },
          { reader:load("p" .. number).state.gold, servers.header("p" .. number).lease }
        )
      end
    end)
  end)
end
