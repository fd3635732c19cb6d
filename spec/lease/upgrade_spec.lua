-- A deploy, and its rollback: real servers of the last release and of this code share a store.
local fixtures = require("spec.support.fixtures")
local release = require("spec.support.release")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local OLD, NEW = "aaec529", "this code"
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = true }

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe(("servers of %s and of this code on %s #once #builds"):format(OLD, kind), function()
    local gateway = fixtures.gateway()
    local programs, store, processes

    lazy_setup(function()
      programs = { [OLD] = shell.command("env", release.build(OLD)), [NEW] = "env" }
    end)

    before_each(function()
      store = kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. shell.folder() .. "/game.db"
      processes = {}
    end)

    local function finish(process)
      processes[process] = nil
      return process:finish()
    end

    after_each(function()
      for process in pairs(processes) do
        process:signal("KILL")
        finish(process)
      end
    end)

    local function command(version, ...)
      local account = "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string
      local script = "spec/support/upgrade_server.lua"
      return programs[version] .. " " .. shell.command(account, shell.lua, script, store, ...)
    end

    local function run(...)
      return shell.check(command(...))
    end

    local function start(...)
      local process = shell.background("exec " .. command(...))
      processes[process] = true
      return process
    end

    -- What is left of a transaction: the giver's mark, and the taker's pending entry.
    local function leftovers()
      local host = assert(
        tributary.open(store, { types = { PLAYER }, connection_string = gateway.connection_string })
      )
      local function has(id, field)
        local stream = host:states(PLAYER.name):stream(id)
        local stored = assert(host.services:get("snapshot_storage_provider"):latest(stream))
        return stored.data:find('"' .. field .. '":', 1, true) ~= nil
      end
      local found = { mark = has("giver", "marks"), pending = has("taker", "pending") }
      assert(host:stop())
      return found
    end

    it("each load their own Lua and C", function()
      local own = ("[^\n]*/release%%-%s[^\n]*"):format(OLD)
      assert.matches("^" .. own .. "%.lua\n" .. own .. "%.so\n$", run(OLD, "locate"))
      assert.not_matches(own, run(NEW, "locate"))
    end)

    for _, pair in ipairs({ { OLD, NEW }, { NEW, OLD } }) do
      local first, second = pair[1], pair[2]

      describe(("from %s to %s"):format(first, second), function()
        it("hand a player over and back, with the last change and a receipt", function()
          local holder = start(first, "hold", "p")
          assert.equal("holds 111", holder:read())
          for turn, version in ipairs({ second, first }) do
            local newcomer = start(version, "hold", "p")
            assert.equal("holds " .. 111 + turn, newcomer:read())
            assert.equal(("handed_over %d\n"):format(110 + turn), finish(holder))
            holder = newcomer
          end
        end)

        it("deliver mail to a player who is offline, once", function()
          run(first, "send", "p", 5, "reward")
          run(second, "send", "p", 5, "reward")
          assert.equal("p 105\n", run(second, "visit", "p"))
          run(first, "send", "p", 5, "reward")
          assert.equal("p 105\n", run(first, "visit", "p"))
        end)

        it("deliver mail to a player who is held, once", function()
          local holder = start(second, "hold", "p")
          assert.equal("holds 111", holder:read())
          run(first, "send", "p", 5, "reward")
          assert.equal("received 5", holder:read())
          run(first, "send", "p", 5, "reward")
          assert.equal("p 116\n", run(first, "visit", "p"))
          assert.equal("handed_over 116\n", finish(holder))
        end)

        local function expect_recovery(way, step, order)
          local doomed = start(first, "abandon", way, step)
          assert.equal("stopped", doomed:read())
          doomed:signal("KILL")
          finish(doomed)
          assert.same({ mark = step == "commit", pending = true }, leftovers())

          local moved = step == "commit" and 30 or 0
          local lines = { giver = ("giver %d\n"):format(100 - moved) }
          lines.taker = ("taker %d\n"):format(100 + moved)
          local expected = lines[order[1]] .. lines[order[2]]
          if way == "trade" then -- a gift shows only once it is taken in
            assert.equal(expected, run(second, "look", order[1], order[2]))
          end
          assert.equal(expected, run(second, "visit", order[1], order[2]))
          -- The release that began it must not find anything to do again.
          assert.equal(expected, run(first, "visit", order[1], order[2]))
          assert.same({ mark = false, pending = false }, leftovers())
          if way == "transact" then
            assert.equal(("witness %d\n"):format(100 + moved / 10), run(second, "visit", "witness"))
          end
        end

        for _, way in ipairs({ "trade", "gift", first == NEW and "transact" or nil }) do
          for _, step in ipairs({ "prepare", "commit" }) do
            for _, order in ipairs({ { "giver", "taker" }, { "taker", "giver" } }) do
              local name = "settle a %s that was killed after its %s, when the %s returns first"
              it(name:format(way, step, order[1]), function()
                expect_recovery(way, step, order)
              end)
            end
          end
        end
      end)
    end

    it("share a state that was saved under a compatible migration", function()
      assert.equal("p 100\n", run(OLD, "visit", "p"))
      assert.equal("201 and 5\n", run(NEW, "migrate", "p", "compatible"))
      assert.equal("202 and 5\n", run(OLD, "migrate", "p", "plain"))
      assert.equal("203 and 5\n", run(NEW, "migrate", "p", "compatible"))
    end)
  end)
end
