-- Runs a server's upkeep as nginx's driver does, on a host that at times drops every timer.
local Call = require("tributary.driver.call")
local TimerPump = require("tributary.driver.timer_pump")
local Watchdog = require("tributary.driver.watchdog")
local world = require("spec.simulation.world")

local WATCHDOG_SECONDS = 0.5

return function(server)
  local scheduler, dropping_until = server.loop._scheduler, 0
  local schedule = scheduler.schedule

  local function spawn(fn)
    scheduler:detach(fn, true)
  end

  local function at(_, fn)
    if server.history.left > 0 and world.chance(0.5) then
      dropping_until = world.now + world.fraction() * 1.5
      server:trouble(dropping_until + WATCHDOG_SECONDS)
    end
    if world.now >= dropping_until then
      spawn(fn)
    end
    return true
  end

  local function every(period, fn)
    local timer = {}
    function timer.run()
      schedule(scheduler, timer, world.now + period)
      if world.now >= dropping_until then
        fn()
      end
    end
    schedule(scheduler, timer, world.now + period)
    return true
  end

  local pump = TimerPump.new(Watchdog.new({ at = at, every = every, spawn = spawn }), {
    spawn = spawn,
    wait = function(event, due)
      scheduler:wait(event, due, (Call.begin()))
    end,
    is_exiting = function()
      return false
    end,
  })
  function scheduler.schedule(_, timer, due)
    pump:schedule(timer, due)
  end
end
