-- Makes calls in the coroutines of a cqueues controller yield to it.
local adapters = require("tributary.adapters")
local check = require("tributary.support.check")
local condition = require("cqueues.condition")
local cqueues = require("cqueues")

local adapter = {}

---@return function sleep, function wake
local function waiter()
  local woken = condition.new()
  local function sleep(seconds, descriptor)
    cqueues.poll(woken, descriptor and { pollfd = descriptor, events = "r" }, seconds)
  end
  local function wake()
    woken:signal()
  end
  return sleep, wake
end

---@param controller any from `cqueues.new`
---@param options? tributary.AttachOptions
function adapter.attach(controller, options)
  if cqueues.type(controller) ~= "controller" then
    check.misuse("controller must be a cqueues controller, not %s", check.kind_of(controller))
  end
  adapters.attach({
    running = function()
      local running, is_own = cqueues.running()
      return running == controller, is_own
    end,
    spawn = function(fn)
      controller:wrap(fn)
    end,
    waiter = waiter,
    watches = true,
  }, options)
end

return adapter
