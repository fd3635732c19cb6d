-- The driver of nginx requests and timers, and where it can be used.
local blocking = require("tributary.driver.blocking")
local core = require("tributary.core")
local cosockets = require("tributary.driver.nginx.cosockets")
local kill_watch = require("tributary.driver.nginx.kill_watch")
local threads = require("tributary.driver.nginx.threads")
local TimerPump = require("tributary.driver.timer_pump")
local watchdog = require("tributary.driver.nginx.watchdog")

local ngx = package.loaded.ngx

local nginx = {}

local COSOCKET_PHASES = {
  access = true,
  content = true,
  preread = true,
  rewrite = true,
  server_rewrite = true,
  ssl_cert = true,
  ssl_client_hello = true,
  ssl_session_fetch = true,
  timer = true,
}

local pump = TimerPump.new(
  watchdog,
  { spawn = ngx.thread.spawn, wait = threads.wait, is_exiting = ngx.worker.exiting }
)

---@type tributary.Driver
local driver = {
  send = function(_, attempt, connection, call)
    return cosockets.send(attempt, connection, call)
  end,
  wait = function(_, event, due, call)
    threads.wait(event, due, call.cancel)
  end,
  -- nginx gives Lua no way to wait on a descriptor that it did not open.
  wait_readable = function(_, _, call)
    threads.wait(
      nil,
      math.min(call.deadline, core.now() + kill_watch.ROLL_CALL_SECONDS),
      call.cancel
    )
  end,
  spawn = function(_, fn)
    return threads.spawn(fn)
  end,
  join = function(_, children)
    threads.join(children)
  end,
  detach = function(_, fn)
    watchdog:detach(fn)
  end,
  schedule = function(_, timer, due)
    pump:schedule(timer, due)
  end,
  is_exiting = ngx.worker.exiting,
  guard = function(_, fn, terms)
    return threads.supervise(fn, terms)
  end,
}

---@param may_block boolean?
---@return tributary.Driver? driver, string? obstacle
function nginx.find_driver(may_block)
  local phase = ngx.get_phase()
  if phase == "init" then
    return blocking.closing
  elseif may_block or phase == "init_worker" then
    return blocking.keeping
  elseif not COSOCKET_PHASES[phase] then
    return nil,
      "nginx has no cosockets in the " .. phase .. " phase, and blocking would stall the worker"
  elseif not core.is_yieldable() then
    return nil, "this place in a request cannot yield (a module's top level, or a callback from C)"
  end
  return driver
end

---@return tributary.Driver? driver nil in the phases that have no timers
function nginx.background_driver()
  local phase = ngx.get_phase()
  return phase ~= "init" and phase ~= "exit_worker" and driver or nil
end

return nginx
