-- Four real servers share one guild, through lost replies, stale reads, kills and freezes.
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local KILLS = tonumber(os.getenv("TRIBUTARY_SPEC_KILLS")) or 8
local OPERATIONS, SERVERS = 10 * KILLS, 4
-- A kill can land in the leak check at exit, which then reports that as a finding.
local NO_LEAK_CHECK = ("ASAN_OPTIONS=%s:detect_leaks=0"):format(os.getenv("ASAN_OPTIONS") or "")
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = true }
local GUILD = { name = "GAME.WORLD.GUILD.V1", history = false, leases = true }

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("a guild bank on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local store, servers

    local function start(number)
      local account = "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string
      local script = "spec/support/bank_server.lua"
      servers[number] = shell.background(
        "exec "
          .. shell.command("env", NO_LEAK_CHECK, account, shell.lua, script, store, "p" .. number)
      )
    end

    -- Only a server that was frozen may have lost a lease.
    local function kill(number)
      local server = servers[number]
      servers[number] = nil
      server:signal("KILL")
      local output = server:finish()
      assert.equal("", server.was_frozen and output:gsub("lost: %a+\n", "") or output)
    end

    after_each(function()
      for _, server in pairs(servers) do
        server:signal("KILL")
        server:finish()
      end
    end)

    it("never makes or loses gold, and costs a healthy server no lease", function()
      store, servers =
        kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. shell.folder() .. "/game.db", {}
      local host = assert(
        tributary.open(
          store,
          { types = { PLAYER, GUILD }, connection_string = gateway.connection_string }
        )
      )
      local random, guilds = fixtures.random(7), host:states(GUILD.name)
      gateway:configure({ stale_reads = true })
      gateway:chaos({
        seed = 7,
        rate = 0.05,
        rules = { { drop = "after" }, { drop = "before" }, { status = 503, apply = true } },
      })
      for number = 1, SERVERS do
        start(number)
      end
      for round = 1, KILLS do
        fixtures.eventually(function()
          tributary.sleep(0.05 + random(100) / 1000)
          local record = guilds:load("red")
          return record and record.state.operations >= round * OPERATIONS / KILLS
        end, 60)
        local number = 1 + random(SERVERS - 1) -- the first is left in peace
        if round % 2 == 0 then
          kill(number)
          start(number)
        else
          servers[number].was_frozen = true
          servers[number]:signal("STOP")
          tributary.sleep(round % 5 == 0 and 2.5 or random(700) / 1000)
          servers[number]:signal("CONT")
        end
      end
      for number = 1, SERVERS do
        kill(number)
      end
      gateway:chaos()

      local guild, gold, operations = assert(guilds:acquire("red")).state, 0, 0
      for number = 1, SERVERS do
        local lease = assert(host:states(PLAYER.name):acquire("p" .. number, {
          on_message = function(_, mailed)
            gold = gold + mailed
          end,
        }))
        assert(lease:poll())
        local player = lease.state or { gold = 100, operations = 0 }
        gold, operations = gold + player.gold, operations + player.operations
      end
      assert.same(
        { 100 * SERVERS, guild.operations, true },
        { gold + guild.gold, operations, guild.gold >= 0 }
      )
      assert(host:stop())
      io.stdout:write(
        ("# %s: %d kills and freezes, %d deposits and withdrawals\n"):format(
          kind,
          KILLS,
          operations
        )
      )
    end)
  end)
end
