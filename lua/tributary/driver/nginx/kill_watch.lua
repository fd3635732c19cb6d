-- nginx tells nobody that a thread was killed. One timer for the whole worker, which no kill or abort
-- can reach, looks for those.
local watchdog = require("tributary.driver.nginx.watchdog")

local ngx = package.loaded.ngx

local kill_watch = {}

kill_watch.ROLL_CALL_SECONDS = 0.1

---@type table<tributary.Waiter, function>
local watched = {}
local is_calling = false

local function call_roll()
  while next(watched) do
    ngx.sleep(kill_watch.ROLL_CALL_SECONDS)
    local gone = {}
    for waiter, on_gone in pairs(watched) do
      if waiter:is_gone() then
        watched[waiter], gone[#gone + 1] = nil, on_gone
      end
    end
    for _, on_gone in ipairs(gone) do
      pcall(on_gone)
    end
  end
  is_calling = false
end

---@param waiter tributary.Waiter
---@param on_gone function called if it is killed before `forget`; it does not yield
function kill_watch.watch(waiter, on_gone)
  watched[waiter] = on_gone
  if not is_calling then
    is_calling = true
    watchdog:detach(call_roll)
  end
end

---@param waiter tributary.Waiter
function kill_watch.forget(waiter)
  watched[waiter] = nil
end

return kill_watch
