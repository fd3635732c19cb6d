-- Real processes, which are killed, frozen, and set an hour wrong.
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local KILLS = tonumber(os.getenv("TRIBUTARY_SPEC_KILLS")) or 20
-- A kill can land in the leak check at exit, which then reports that as a finding.
local NO_LEAK_CHECK = ("ASAN_OPTIONS=%s:detect_leaks=0"):format(os.getenv("ASAN_OPTIONS") or "")
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { duration = 1 } }

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("server processes on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local store, path, processes, players, connection_string

    before_each(function()
      path, processes, connection_string =
        shell.folder() .. "/game.db", {}, gateway.connection_string
      store = kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. path
      players = assert(
        tributary.open(store, { types = { PLAYER }, connection_string = gateway.connection_string })
      ):states(PLAYER.name)
    end)

    local function kill(process)
      process:signal("KILL")
      processes[process] = nil
      return process:finish()
    end

    after_each(function()
      for process in pairs(processes) do
        kill(process)
      end
    end)

    local function start(duration, role, seed, ...)
      local variables = shell.command(
        "env",
        NO_LEAK_CHECK,
        "TRIBUTARY_CONNECTION_STRING=" .. connection_string,
        ...
      )
      local process = shell.background(
        ("exec %s %s"):format(
          variables,
          shell.command(shell.lua, "spec/support/game_server.lua", store, duration, role, seed)
        )
      )
      processes[process] = true
      return process
    end

    local function hold(duration, ...)
      local process = start(duration, "hold", 0, ...)
      return process, tonumber(assert(process:read()):match("^acquired (%d+)"))
    end

    local function expect_handover(first, ...)
      local second, gold = hold(3, ...)
      assert.equal(("handed_over %d unsaved"):format(gold), first:read())
      assert.is_true(gold > 100)
      return second
    end

    it("hand a player over with the last change", function()
      expect_handover((hold(3)))
    end)

    it("do so with clocks an hour apart, where an update still keeps out #builds", function()
      gateway:configure({ any_date = true })
      local ahead = expect_handover(hold(3), fixtures.fake_clock(shell.file("+3600")))
      -- To this one the gateway's certificate, which is minutes old, is not valid yet.
      connection_string = connection_string .. ";DisableServerCertificateValidation=true"
      local behind = expect_handover(ahead, fixtures.fake_clock(shell.file("-3600")))
      assert.equal("leased", select(3, players:update("p", error)).reason)
      expect_handover(behind)
    end)

    it("replace one that was killed, after one duration", function()
      kill((hold(1)))
      local started = tributary.now()
      assert.equal(100, assert(players:acquire("p", { timeout = 10 })).state.gold)
      assert.is_true(tributary.now() - started >= 1)
    end)

    it("never let one that was frozen save", function()
      local frozen = hold(1)
      frozen:signal("STOP")
      local lease = assert(players:acquire("p"))
      lease.state.gold = 7
      assert(lease:release())
      frozen:signal("CONT")
      assert.matches("^taken %d+ unsaved", frozen:read())
      assert.equal(7, players:load("p").state.gold)
    end)

    it("lose no lease and no progress in an outage longer than a duration", function()
      local first = hold(1)
      if kind == "Cosmos" then
        gateway:chaos({ seed = 1, rate = 1, rules = { { status = 503 }, { drop = "before" } } })
        tributary.sleep(2.5)
        gateway:chaos()
      else
        shell.check(
          shell.plain(
            shell.command("sqlite3", path, ".timeout 5000", "BEGIN IMMEDIATE", ".shell sleep 2.5")
          )
        )
      end
      tributary.sleep(1.5)
      expect_handover(first)
    end)

    it("trade through lost replies, kills and freezes, and the gold adds up", function()
      local random, servers = fixtures.random(7), {}
      gateway:chaos({
        seed = 7,
        rate = 0.08,
        rules = { { drop = "after" }, { drop = "before" }, { status = 503, apply = true } },
      })
      for number = 1, 3 do
        servers[number] = start(0.3, "trade", number)
      end
      for round = 1, KILLS do
        tributary.sleep(0.1 + random(300) / 1000)
        local number = random(3)
        if round % 2 == 0 then
          assert.equal("", kill(servers[number]))
          servers[number] = start(0.3, "trade", round * 101)
        else
          servers[number]:signal("STOP")
          tributary.sleep(random(700) / 1000)
          servers[number]:signal("CONT")
        end
      end
      for _, server in ipairs(servers) do
        assert.equal("", kill(server))
      end
      gateway:chaos()

      local gold, trades = 0, 0
      for number = 1, 6 do
        local lease = assert(players:acquire("p" .. number, {
          on_message = function(_, gift)
            gold = gold + gift
          end,
        }))
        assert(lease:save())
        local player = lease.state or { gold = 100, trades = 0 }
        gold, trades = gold + player.gold, trades + player.trades
      end
      assert.same({ 600, true }, { gold, trades > KILLS })
      io.stdout:write(
        ("# %s: %d kills and freezes, %d trades and gifts\n"):format(kind, KILLS, trades)
      )
    end)
  end)
end

describe("an nginx worker #once", function()
  it("completes a transaction on refs while it exits", function()
    local nginx = Nginx.start({
      server = ([[location / { content_by_lua_block {
        local types = { { name = "A.B.C.V1", history = false, leases = true, default = function() return {} end } }
        local host = require("tributary").open(%q, { types = types })
        os.execute("kill -HUP $(cat " .. ngx.config.prefix() .. "/nginx.pid)")
        repeat ngx.sleep(0.01) until ngx.worker.exiting()
        local states = host:states("A.B.C.V1")
        ngx.print(host:transact({ states:ref("a"), states:ref("b") }, function() end, { timeout = 10 }))
      } }]]):format("sqlite:" .. shell.folder() .. "/game.db"),
    })
    local body = nginx:get("/")
    nginx:stop("QUIT")
    assert.equal("true", body)
    assert.not_matches("%[alert%]", nginx:log())
  end)

  it("looks after a lease from init_worker, and refuses one that all would inherit", function()
    local store = "sqlite:" .. shell.folder() .. "/game.db"
    local players = assert(tributary.open(store, { types = { PLAYER } })):states(PLAYER.name)
    local nginx = Nginx.start({
      http = ([[init_by_lua_block {
          local types = { { name = %q, history = false, leases = { autosave = 0.1 } } }
          local players = require("tributary").open(%q, { types = types }):states(types[1].name)
          package.loaded.game = { players, select(2, pcall(players.acquire, players, "p")).code }
        }
        init_worker_by_lua_block {
          local game = package.loaded.game
          game[1]:acquire("p").state = { refusal = game[2] }
        }]]):format(PLAYER.name, store),
    })
    finally(function()
      nginx:stop()
    end)
    local saved = fixtures.eventually(function()
      return players:load("p")
    end, 15)
    assert.same({ refusal = "invalid_operation" }, saved.state)
  end)

  it("keeps a lease past its request, and releases it when it exits gracefully", function()
    local store = "sqlite:" .. shell.folder() .. "/game.db"
    local players = assert(tributary.open(store, { types = { PLAYER } })):states(PLAYER.name)
    local nginx = Nginx.start({
      server = ([[location / { content_by_lua_block {
        local host = require("tributary").open(%q, { types = { { name = "GAME.WORLD.PLAYER.V1", history = false, leases = true } } })
        host:states("GAME.WORLD.PLAYER.V1"):acquire("p").state = { gold = 5 }
      } }]]):format(store),
    })
    nginx:get("/")
    local reason = select(3, players:update("p", error)).reason
    nginx:stop("QUIT")
    assert.same({ "leased", 6 }, {
      reason,
      players:update("p", function(player)
        return player.gold + 1
      end).state,
    })
  end)
end)
