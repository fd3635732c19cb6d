-- Makes calls yield to a scheduler that the library does not know. docs/topics/without-blocking.md
-- says how to write an adapter.
local Adapted = require("tributary.driver.adapted")
local check = require("tributary.support.check")
local logger = require("tributary.support.logger")

---@class tributary.Adapter
---@field running fun(): any, any whether the scheduler is running the caller, and whether the caller's coroutine can yield to it
---@field spawn fun(fn: function) runs `fn` soon in a new coroutine, and returns without yielding
---@field waiter fun(): function, function `sleep(seconds?, descriptor?)`, and the `wake()` that ends it
---@field watches? boolean `sleep` also ends when its descriptor is readable
---@field log? fun(level: string, message: string) where the default logger writes

---@class tributary.AttachOptions
---@field max_in_flight? integer

local adapters = {}

local FIELDS = {
  running = "function",
  spawn = "function",
  waiter = "function",
  watches = "boolean",
  log = "function",
}

---It lasts as long as the Lua state. Where two adapters claim a coroutine, the first one has it.
---@param adapter tributary.Adapter
---@param options? tributary.AttachOptions
function adapters.attach(adapter, options)
  check.argument(adapter, "table", "adapter")
  check.options(adapter, FIELDS)
  for _, name in ipairs({ "running", "spawn", "waiter" }) do
    check.argument(adapter[name], "function", "adapter." .. name)
  end
  Adapted.attach(adapter, check.options(options, { max_in_flight = "positive" }).max_in_flight)
  logger.write_default = adapter.log or logger.write_default
end

return adapters
