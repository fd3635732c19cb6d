-- Three real processes follow under one name, through splits, stale reads, kills and freezes.
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local shell = require("spec.support.shell")
local tributary = require("tributary")

local KILLS = tonumber(os.getenv("TRIBUTARY_SPEC_KILLS")) or 4
local WRITES = tonumber(os.getenv("TRIBUTARY_SPEC_WRITES")) or 1000
local FOLLOWERS = 3
-- A kill can land in the leak check at exit, which then reports that as a finding.
local NO_LEAK_CHECK = ("ASAN_OPTIONS=%s:detect_leaks=0"):format(os.getenv("ASAN_OPTIONS") or "")
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = true }
local COPY = { name = "GAME.WORLD.COPY.V1", history = false }

for _, kind in ipairs(feeds.STORES) do
  describe("followers of one name on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local address, running

    local function start(...)
      local account = "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string
      local script = "spec/support/follow_server.lua"
      return shell.background(
        "exec " .. shell.command("env", NO_LEAK_CHECK, account, shell.lua, script, address, ...)
      )
    end

    local function finish(name, signal)
      local process = running[name]
      running[name] = nil
      if signal then
        process:signal(signal)
      end
      return process:finish()
    end

    local function open(place)
      local options = { types = { PLAYER, COPY }, connection_string = gateway.connection_string }
      local host = assert(tributary.open(place, options))
      return host, host.services:get("snapshot_storage_provider")
    end

    local function gold_in(host, store, definition)
      local gold, states = {}, host:states(definition.name)
      for stream in store:streams({ snapshot_storage_name = definition.name }):each() do
        local record = states:load(stream.entity_id)
        gold[stream.entity_id] = record and record.state.gold
      end
      return gold
    end

    after_each(function()
      for name in pairs(running) do
        finish(name, "KILL")
      end
    end)

    it("leave each entity's last state in the sink, and the ranges evenly shared", function()
      address, running =
        kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. shell.folder() .. "/game.db", {}
      local host, store = open(address)
      local sink, sink_store = open("cosmos:db/sink")
      local random, started = fixtures.random(28), tributary.now()
      feeds.repartition(kind, gateway, { count = 4 })
      gateway:configure({ stale_reads = true, empty_pages = true })
      for number = 1, FOLLOWERS do
        running[number] = start("follow")
      end
      fixtures.eventually(function()
        return feeds.shares(store, "copies")[1]
      end)

      for round = 1, KILLS do
        running.writer = start("write", round, math.ceil(WRITES / KILLS))
        tributary.sleep(0.1 + random(300) / 1000)
        if round == math.floor(KILLS / 3) or round == math.floor(KILLS * 2 / 3) then
          feeds.repartition(kind, gateway, { split = random(4) })
        end
        local number = random(FOLLOWERS)
        if round % 2 == 0 then
          assert.equal("", finish(number, "KILL"))
          running[number] = start("follow")
        else
          -- A frozen process may have the SQLite file's lock, which nobody can take from it.
          running[number]:signal("STOP")
          tributary.sleep(round % 4 == 3 and kind == "Cosmos" and 4.5 or random(700) / 1000)
          running[number]:signal("CONT")
        end
        assert.equal("", finish("writer"))
      end

      gateway:configure({ stale_reads = false })
      local expected, unsettled = gold_in(host, store, PLAYER), { [true] = 0, [false] = 0 }
      for key in store:keys({ snapshot_storage_name = PLAYER.name }):each() do
        local pending = frame.read(store:read(key).data).pending
        if pending then
          local is_doomed = pending.bytes:find("is_doomed") ~= nil
          unsettled[is_doomed] = unsettled[is_doomed] + 1
        end
      end
      assert.is_true(unsettled[true] > 0 and unsettled[false] > 0, "no trade was left half done")
      local found
      pcall(fixtures.eventually, function()
        tributary.sleep(0.3)
        found = gold_in(sink, sink_store, COPY)
        return require("luassert.util").deepcompare(expected, found)
      end, 90)
      assert.same(expected, found)
      fixtures.eventually(function()
        tributary.sleep(0.1)
        local counts, free = feeds.shares(store, "copies")
        return free == 0 and table.concat(counts, " ") == (kind == "Cosmos" and "2 2 2" or "1")
      end, 60)
      for number = 1, FOLLOWERS do
        assert.equal("", finish(number, "KILL"))
      end
      assert(host:stop())
      assert(sink:stop())
      local text = "# %s: %d writes, %d kills and freezes, %d trades left half done, in %.0f s\n"
      io.stdout:write(
        text:format(
          kind,
          WRITES,
          KILLS,
          unsettled[true] + unsettled[false],
          tributary.now() - started
        )
      )
    end)
  end)
end
