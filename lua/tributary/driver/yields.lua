-- Turns a yield that nobody can serve into an error. nginx and Skynet note a wait before they yield
-- for it, so each also has to be told that the wait will not happen.
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local skynet_internals = require("tributary.driver.skynet_internals")

local ngx = package.loaded.ngx

local yields = {}

local FOREIGN = "a task yielded a value, as a wait for another scheduler does (skynet.call, skynet.sleep, "
  .. "cqueues.poll), and its loop cannot pass that on. Attach that scheduler's adapter from "
  .. "tributary.adapters, and spawn the task from one of its coroutines"

local function nothing() end

---@param thread thread
local function forget_skynet_wait(thread)
  local skynet = package.loaded.skynet
  if type(skynet) == "table" then
    skynet_internals.forget_wait(skynet, thread)
  end
end

---After a failed `coroutine.yield`, nginx takes the request's next wait for that yield, and never
---resumes it. It shows the coroutine as suspended meanwhile, and a resume of any other clears both.
local function forget_nginx_yield()
  local thread = coroutine.running()
  if thread and core.is_yieldable() and coroutine.status(thread) == "suspended" then
    coroutine.wrap(nothing)()
  end
end

---A callback that returned may have caught the error of its yield.
---@param returned boolean
---@param ... any
---@return any ...
local function after_callback(returned, ...)
  if ngx then
    forget_nginx_yield()
  end
  forget_skynet_wait(coroutine.running())
  if not returned then
    error((...), 0)
  end
  return ...
end

---Calls `fn(...)`, in which every yield raises.
---@param fn function
---@param ... any
---@return any ...
function yields.forbid(fn, ...)
  return after_callback(pcall(core.without_yield, fn, ...))
end

---Makes the yield at which `thread` is suspended raise when it is resumed, so that the thread gives
---back what it holds. Only a hook can raise there. LuaJIT has one hook for all threads.
---@param thread thread
function yields.refuse(thread)
  forget_skynet_wait(thread)
  local hook, mask, count = debug.gethook(thread)
  debug.sethook(thread, function()
    if coroutine.running() == thread then
      debug.sethook(thread, type(hook) == "function" and hook or nil, mask or "", count)
      failures.raise("invalid_operation", FOREIGN)
    end
  end, "r", 1)
end

return yields
