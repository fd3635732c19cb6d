-- Hands changes to the thread that writes a SQLite file, and waits for them on the caller's driver.
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local Queue = require("tributary.support.queue")

---@class tributary.PendingJob
---@field job tributary.core.Job
---@field done tributary.Event

---@class tributary.SqliteWriter: tributary.Bell
---@field private native tributary.core.Writer
---@field private pending tributary.Queue of the jobs that loops wait for, in the thread's order
---@field private oldest tributary.PendingJob? taken from `pending`, and not yet done
---@field private waiters integer tasks whose loop watches the descriptor
local Writer = {}
Writer.__index = Writer

local WAKES_IN_A_PIECE = 256
local LONGEST_POLL = 0.02
local CHANGES = { write = true, delete = true }

---@param database tributary.core.Database
---@return tributary.SqliteWriter? writer nil if the system gives no thread
function Writer.start(database)
  local native = database:start_writer()
  return native
    and setmetatable(
      { native = native, descriptor = native:descriptor(), pending = Queue.new(), waiters = 0 },
      Writer
    )
end

---False once it is stopped, and in a forked child.
---@return boolean
function Writer:is_running()
  return self.native:is_running()
end

---@private
---@param most number
---@return boolean is_complete false if more may be done
function Writer:wake_done(most)
  local woken = 0
  while woken < most do
    local oldest = self.oldest or self.pending:pop()
    if not oldest or not oldest.job:is_done() then
      self.oldest = oldest
      return true
    end
    self.oldest, woken = nil, woken + 1
    oldest.done:set()
  end
  return false
end

---Any loop that hears the descriptor wakes the tasks of all of them.
function Writer:wake()
  self.native:hush()
  if not self:wake_done(WAKES_IN_A_PIECE) then
    self.native:ring()
  end
end

---A descriptor that is closed while a loop watches it could be taken for the next one opened.
---@private
function Writer:close_if_unheard()
  if self.waiters == 0 and not self:is_running() then
    self.native:close()
  end
end

---@private
---@param job tributary.core.Job
---@param driver tributary.Driver
---@param call tributary.Call
function Writer:listen(job, driver, call)
  local done = Event.new()
  self.pending:push({ job = job, done = done })
  self.waiters = self.waiters + 1
  while not job:is_done() and not call:is_over() do
    driver:wait_for_bell(self, done, call)
  end
  self.waiters = self.waiters - 1
  self:close_if_unheard()
end

---nginx cannot wait on the descriptor. Each caller looks for itself, so a killed one is not missed.
---@param job tributary.core.Job
---@param driver tributary.Driver
---@param call tributary.Call
local function poll(job, driver, call)
  local started = core.now()
  while not job:is_done() and not call:is_over() do
    local now = core.now()
    driver:wait(
      nil,
      math.min(now + math.min((now - started) / 4, LONGEST_POLL), call.deadline),
      call
    )
  end
end

---Runs a job, and yields until it is done or the call is over.
---@param call tributary.Call
---@param method "write"|"delete"|"add_feed"|"create"|"checkpoint"
---@param ... any
---@return any result, tributary.Failure? failure
function Writer:run(call, method, ...)
  if call:is_over() then
    return nil, call:ending("before it reached the SQLite file")
  end
  local native, driver = self.native, call:driver()
  local job, _, refusal = native[method](native, call:remaining(), ...)
  if not job then
    return nil, refusal
  elseif driver.wait_for_bell then
    self:listen(job, driver, call)
  else
    poll(job, driver, call)
  end
  if not job:is_done() and self:is_running() then
    native:withdraw(job)
  end
  local result, _, failure = job:finish()
  if failure and failure.reason == "locked" and call:is_cancelled() then
    return nil, failures.cancelled()
  elseif result or failure then
    return result, failure
  end
  local ending = call:ending("while it waited for the disk")
  return nil, CHANGES[method] and failures.unknown(ending) or ending
end

---Runs a job, and blocks until it is done.
---@param lock_timeout number
---@param method "write"|"delete"|"add_feed"|"create"
---@param ... any
---@return any result, string? message, tributary.Failure? failure
function Writer:run_blocking(lock_timeout, method, ...)
  local native = self.native
  local job, message, failure = native[method](native, lock_timeout, ...)
  if not job then
    return nil, message, failure
  end
  native:await(job)
  return job:finish()
end

---Blocks until every job is done and the thread has ended.
---@return tributary.Failure? failure of the last checkpoint
function Writer:stop()
  local _, _, failure = self.native:stop()
  self:wake_done(math.huge)
  self:close_if_unheard()
  return failure
end

return Writer
