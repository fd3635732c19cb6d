-- Waiting in nginx's light threads, any of which can be killed at a yield without a word to anyone.
-- A thread that is killed while a child of it has ended unreaped keeps its request open for ever.
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local kill_watch = require("tributary.driver.nginx.kill_watch")
local Semaphore = require("ngx.semaphore")
local tables = require("tributary.support.tables")

local ngx = package.loaded.ngx
local now = core.now

local threads = {}

local LONGEST_WAIT = 3600
local MOST_AWAITED = 1024 -- LuaJIT limits the arguments of a call

---@class tributary.nginx.Waiter: tributary.Waiter
---@field semaphore table
---@field posts integer
local Waiter = {}
Waiter.__index = Waiter

function Waiter:wake()
  if self.posts == 0 then
    self.posts = 1
    self.semaphore:post(1)
  end
end

---A semaphore's count is its posts less its waiters, and nginx takes a killed thread off it.
function Waiter:is_gone()
  return self.semaphore:count() >= self.posts
end

---@param event tributary.Event?
---@param due number
---@param cancel tributary.Cancellation?
function threads.wait(event, due, cancel)
  ngx.update_time() -- nginx counts from the time that it last looked up
  local seconds = math.min(math.max(due - now(), 0) + 0.001, LONGEST_WAIT)
  if not event and not cancel then
    ngx.sleep(seconds)
    return
  end
  local waiter = setmetatable({ semaphore = assert(Semaphore.new()), posts = 0 }, Waiter)
  if event then
    event:add(waiter)
  end
  if cancel then
    cancel:_add(waiter)
  end
  if event and event.on_abandoned then
    kill_watch.watch(waiter, event.on_abandoned)
  end
  waiter.semaphore:wait(seconds)
  kill_watch.forget(waiter)
  if event then
    event:remove(waiter)
  end
  if cancel then
    cancel:_remove(waiter)
  end
end

---@param fn function
---@return thread child for `join`
function threads.spawn(fn)
  return ngx.thread.spawn(function()
    fn()
    coroutine.yield() -- whoever has just spawned the parent may be about to kill it
    return coroutine.running()
  end)
end

---Reaps each of the caller's children as it ends, and so empties the list.
---@param children thread[]
function threads.join(children)
  while children[1] do
    local _, ended = ngx.thread.wait(tables.unpack(children, 1, math.min(#children, MOST_AWAITED)))
    local position = 1
    while children[position] ~= ended do
      position = position + 1
    end
    table.remove(children, position)
  end
end

---@class tributary.nginx.Supervision
---@field deadline? number
---@field cancel? tributary.Cancellation
---@field clean_up? function
---@field sign_of_life? tributary.Event it is abandoned if the whole request is aborted
---@field on_killed? function from `bind`. It is called soon after the caller is killed, and does not yield

---@param news tributary.Event
---@param on_killed function?
local function announce_kill(news, on_killed)
  news:pulse()
  if on_killed then
    on_killed()
  end
end

---Runs `fn` in a thread that is stopped at the deadline, at a cancel, or when the caller is killed.
---Only its parent can stop a thread, and a killed caller stops nothing, so a third is in between.
---@param fn function
---@param terms tributary.nginx.Supervision
---@return any ... its results; nothing if it was stopped
function threads.supervise(fn, terms)
  local deadline, cancel = terms.deadline or math.huge, terms.cancel
  local news, ended, outcome = terms.sign_of_life or Event.new(), Event.new(), nil
  local caller = coroutine.running()
  local function is_orphan()
    return coroutine.status(caller) == "dead" or ended:is_abandoned()
  end
  ended.on_abandoned = bind(announce_kill, news, terms.on_killed)
  local supervisor = ngx.thread.spawn(function()
    local worker = ngx.thread.spawn(function()
      outcome = tables.pack(pcall(fn))
      news:pulse()
    end)
    if is_orphan() then
      ended.on_abandoned() -- it never got to wait, so no roll call would miss it
    end
    while not (outcome or now() >= deadline or (cancel and cancel.cancelled) or is_orphan()) do
      threads.wait(news, deadline, cancel)
    end
    ngx.thread.kill(worker)
    ended:set()
    if terms.clean_up then
      terms.clean_up()
    end
    if not is_orphan() then
      ngx.sleep(kill_watch.ROLL_CALL_SECONDS) -- the caller's kill ends this, unless it is killed first
    end
  end)
  while not ended.is_set do
    threads.wait(ended, math.huge)
  end
  ngx.thread.kill(supervisor)
  if outcome then
    return tables.finally(nil, tables.spread(outcome))
  end
end

return threads
