-- Makes calls in a Skynet service yield to Skynet. Each service attaches for itself.
local adapters = require("tributary.adapters")
local internals = require("tributary.driver.skynet_internals")
local skynet = require("skynet")

local adapter = {}

local TICKS_IN_A_SECOND = 100

---Skynet reads every descriptor that it watches, so it cannot wait for libcurl's.
---@return function sleep, function wake
local function waiter()
  local token = {}
  local function sleep(seconds)
    if seconds then
      skynet.sleep(math.ceil(seconds * TICKS_IN_A_SECOND), token)
    else
      skynet.wait(token)
    end
  end
  local function wake()
    skynet.wakeup(token)
  end
  return sleep, wake
end

---@param options? tributary.AttachOptions
function adapter.attach(options)
  adapters.attach({
    running = function()
      return internals.running(skynet)
    end,
    spawn = skynet.fork,
    waiter = waiter,
    log = function(level, message)
      skynet.error(("tributary: %s: %s"):format(level, message))
    end,
  }, options)
end

return adapter
