-- What an adapter promises. The specs of every driver also run in a pass of their own on cqueues.
local adapters = require("tributary.adapters")
local cqueues = require("cqueues")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local loggers = require("tributary.support.logger")
local skynet = require("spec.support.skynet_stand_in")
local tables = require("tributary.support.tables")
local tributary = require("tributary")

-- Each gives `spawn`, `nap` and `run` of a scheduler that is attached.
local SCHEDULERS = {
  cqueues = function()
    local controller = cqueues.new()
    require("tributary.adapters.cqueues").attach(controller, { max_in_flight = 4 })
    return function(fn)
      controller:wrap(fn)
    end, function()
      cqueues.sleep(0.01)
    end, function()
      assert(controller:loop(60))
      assert(controller:empty(), "a coroutine was left waiting")
    end
  end,
  ["a stand-in for Skynet"] = function()
    package.loaded.skynet = skynet
    require("tributary.adapters.skynet").attach({ max_in_flight = 4 })
    return skynet.fork, function()
      skynet.sleep(1)
    end, skynet.run
  end,
}

for name, attach in pairs(SCHEDULERS) do
  insulate("with the adapter for " .. name, function()
    local spawn, nap, run
    local write_default = loggers.write_default
    lazy_setup(function()
      spawn, nap, run = attach()
    end)
    lazy_teardown(function()
      loggers.write_default = write_default
    end)

    -- Each function is a coroutine of the scheduler, which must then come to rest.
    local function play(...)
      for _, fn in ipairs({ ... }) do
        spawn(fn)
      end
      run()
    end

    local function nap_until(condition)
      local deadline = tributary.now() + 30
      while not condition() do
        assert(tributary.now() < deadline, "it never came to be")
        nap()
      end
    end

    for _, store in ipairs({ "Cosmos", "SQLite" }) do
      describe("on " .. store, function()
        local game = games.on(store)

        it("an update's function may wait for the scheduler, in many coroutines", function()
          local players, callers = game.open({ default = games.new_player }), {}
          for number = 1, 30 do
            callers[number] = function()
              for _ = 1, 3 do
                assert(players:update("p" .. number % 10, function(player)
                  nap()
                  player.gold = player.gold + 1
                  return player
                end, { max_attempts = 100 })) -- a function that waits can lose its race
              end
            end
          end
          play(tables.unpack(callers))
          for number = 0, 9 do
            assert.equal(9, players:load("p" .. number).state.gold)
          end
        end)

        it("upkeep saves a lease and hands it over, and on_lost may wait and call", function()
          local first, second = game.server({ duration = 3, autosave = 0.05 }), game.server()
          local heard
          play(function()
            local lease = assert(first:acquire("p", {
              on_lost = function(_, reason)
                nap()
                heard = { reason, first:load("p").state.gold }
              end,
            }))
            lease.state.gold = 5
            nap_until(function()
              return (second:load("p") or { state = {} }).state.gold == 5
            end)
            lease.state.gold = 6
            assert(assert(second:acquire("p")):release())
          end)
          assert.same({ "handed_over", 6 }, heard)
        end)
      end)
    end

    describe("a call", function()
      local game = games.on("Cosmos")

      it("lets other coroutines run, which can cancel it", function()
        local players, cancel = game.server(), tributary.cancellation()
        game.gateway:requests()
        game.gateway:configure({ latency = 60 })
        play(function()
          expect.failure("cancelled", "", players:load("p", { cancel = cancel }))
        end, function()
          nap_until(function()
            return game.gateway:requests("GET")[1]
          end)
          cancel:cancel()
        end)
      end)

      it(
        "keeps to max_in_flight, and runs the functions of tributary.all in the scheduler",
        function()
          local players, loads = game.server(), {}
          game.gateway:configure({ latency = 0.2 })
          for number = 1, 12 do
            loads[number] = function()
              nap()
              return select("#", players:load("p" .. number)) <= 1
            end
          end
          play(function()
            assert.equal(12, #assert(tributary.all(loads)))
          end)
          assert.equal(4, game.gateway:most_open())
        end
      )

      it("is cancelled with its loop, whose sockets the scheduler then stops watching", function()
        local players, loop = game.server(), tributary.loop()
        game.gateway:requests()
        game.gateway:configure({ latency = 60 })
        play(function()
          local task = loop:spawn(players.load, players, "p")
          nap_until(function()
            return game.gateway:requests("GET")[1]
          end)
          loop:close()
          expect.failure("cancelled", "", task:result())
          game.gateway:configure({ latency = 0 })
          assert(players:load("p"))
        end)
      end)

      it("raises where it cannot yield, and blocks if told to or outside the scheduler", function()
        local players = game.open({})
        local function load()
          return players:load("p")
        end
        play(function()
          expect.raised(
            "invalid_operation",
            "cannot yield",
            coroutine.wrap(function()
              error(select(2, pcall(load)))
            end)
          )
          expect.raised("invalid_operation", "cannot yield", function()
            return (("x"):gsub("x", load))
          end)
          coroutine.wrap(function()
            assert.is_nil((players:load("p", { blocking = true })))
          end)()
        end)
        assert.is_nil((load()))
      end)

      it(
        "undoes a `once` that waits for the scheduler, and later waits are not disturbed",
        function()
          local players = game.server()
          play(function()
            local lease = assert(players:acquire("p"))
            assert.error_matches(function()
              lease:once("order", function(player)
                player.gold = 9
                nap()
              end)
            end, "yield")
            nap()
            assert.same({ 0, true }, { lease.state.gold, lease:release() })
          end)
        end
      )
    end)

    it("a coroutine that only yields to the library does not starve the others", function()
      local has_napped = false
      play(function()
        local deadline = tributary.now() + 30
        while not has_napped do
          assert(tributary.sleep(0) and tributary.now() < deadline)
        end
      end, function()
        nap()
        has_napped = true
      end)
    end)

    describe("a loop", function()
      it("needs no steps, and starts its tasks in order", function()
        local loop, started, ended = tributary.loop(), {}, 0
        play(function()
          for number = 1, 5 do
            loop
              :spawn(function(own)
                started[#started + 1] = own
                nap()
                return tributary.sleep(0.001)
              end, number)
              :on_done(function(task)
                nap()
                ended = ended + (task:result() and 1 or 0)
              end)
          end
        end)
        assert.same({ { 1, 2, 3, 4, 5 }, 5 }, { started, ended })
      end)

      it("can still be stepped, run and waited for", function()
        local loop = tributary.loop()
        local early = loop:spawn(tributary.sleep, 0.01)
        play(function()
          assert.is_true(early:wait())
          local task = loop:spawn(nap)
          repeat
          until loop:step() == 0
          assert.is_true(task:done())
          task = loop:spawn(nap)
          assert.same({ true, true }, { loop:run(), task:done() })
          expect.raised("invalid_operation", "inside a task", function()
            loop:spawn(loop.step, loop):wait()
          end)
        end)
        loop:spawn(nap)
        expect.raised("invalid_operation", "another scheduler", function()
          loop:run()
        end)
        run()
      end)

      it("cancels its tasks when it is closed, and logs an error with its place", function()
        local logger, lines = fixtures.logger()
        local loop = tributary.loop({ logger = logger })
        play(function()
          local sleeper = loop:spawn(tributary.sleep, 60)
          local failed = loop:spawn(function()
            nap()
            error({})
          end)
          nap_until(function()
            return failed:done()
          end)
          loop:close()
          expect.failure("cancelled", "", sleeper:result())
        end)
        assert.matches("^error: a task failed.*adapters_spec%.lua", table.concat(lines))
      end)

      it("counts no task after a close, also once one that it could not end has ended", function()
        play(function()
          local loop, may_end = tributary.loop({ logger = tributary.logger(function() end) }), false
          local has_ended
          loop:spawn(function()
            nap_until(function()
              return may_end
            end)
            has_ended = true
          end)
          loop:close()
          may_end = true
          nap_until(function()
            return has_ended
          end)
          assert.equal(0, loop:step())
        end)
      end)
    end)

    if name ~= "cqueues" then
      for _, store in ipairs(fixtures.has_integers and { "Cosmos", "SQLite" } or {}) do
        describe("a coroutine that is killed, on " .. store, function()
          local game = games.on(store)

          it("leaves no slot, queue or lease taken", function()
            local players, other = game.server({ duration = 1 }), game.server({ duration = 1 })
            play(function()
              for turns = 1, 12 do
                local victims, ended = {}, {}
                for number = 1, 8 do
                  victims[number] = spawn(function()
                    if number > 1 then
                      players:update("counter", games.new_player)
                    else
                      players:acquire("p" .. turns)
                    end
                    ended[number] = true
                  end)
                end
                for _ = 1, turns do
                  skynet.sleep(0)
                end
                for number, victim in ipairs(victims) do
                  if not ended[number] then
                    skynet.killthread(victim)
                  end
                end
                assert(players:update("counter", games.new_player, { max_attempts = 100 }))
                assert(assert(other:acquire("p" .. turns)):release())
              end
            end)
          end)
        end)
      end

      it("the default logger writes to the scheduler's log", function()
        loggers.default:warn("look")
        assert.equal("tributary: warn: look", skynet.lines[#skynet.lines])
      end)
    end
  end)
end

describe("attach", function()
  it("refuses what is no adapter, or no controller", function()
    expect.misuse("adapter.waiter", function()
      adapters.attach({ running = print, spawn = print })
    end)
    expect.misuse("watch", function()
      adapters.attach({ running = print, spawn = print, waiter = print, watch = true })
    end)
    expect.misuse("cqueues controller", function()
      require("tributary.adapters.cqueues").attach({})
    end)
  end)
end)
