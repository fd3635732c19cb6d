-- Turns two things that nginx tells no waiting thread into events: that another was killed, and that
-- the worker is exiting. Each is one timer for the whole worker, which no kill or abort can reach.
local core = require("tributary.core")

local ngx = package.loaded.ngx
local now = core.now

local kill_watch = {}

---A kill runs no Lua code and wakes nobody, so it can only be found by looking.
kill_watch.ROLL_CALL_SECONDS = 0.1

-- nginx drops a timer that would pass `lua_max_running_timers`. The next watch starts another.
local OVERDUE_SECONDS = 1
local DAY = 24 * 60 * 60

---@type table<tributary.Waiter, function>
local watched = {}
local called_at, shift = -math.huge, 0

local function call_roll(_, own_shift)
  while next(watched) and shift == own_shift do
    called_at = now()
    ngx.sleep(kill_watch.ROLL_CALL_SECONDS)
    for waiter, on_gone in pairs(watched) do
      if waiter:is_gone() then
        watched[waiter] = nil
        on_gone()
      end
    end
  end
  called_at = shift == own_shift and -math.huge or called_at
end

---@param waiter tributary.Waiter
---@param on_gone function called if it is killed before `forget`; it does not yield
function kill_watch.watch(waiter, on_gone)
  watched[waiter] = on_gone
  if now() - called_at > OVERDUE_SECONDS and ngx.timer.at(0, call_roll, shift + 1) then
    called_at, shift = now(), shift + 1
  end
end

---@param waiter tributary.Waiter
function kill_watch.forget(waiter)
  watched[waiter] = nil
end

---@type table<tributary.Event, true>
local awaiting_exit = setmetatable({}, { __mode = "k" })
local has_exit_timer

---nginx fires its pending timers early when a worker begins to exit.
---@param event tributary.Event
function kill_watch.pulse_at_exit(event)
  awaiting_exit[event] = true
  has_exit_timer = has_exit_timer
    or ngx.timer.every(DAY, function()
      for each in pairs(awaiting_exit) do
        each:pulse()
      end
    end)
end

return kill_watch
