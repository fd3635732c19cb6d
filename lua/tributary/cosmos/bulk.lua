-- Many operations on a container, each on its own: grouped into requests by range, side by side, but
-- in order for one item. core/cosmos/bulk.h says what becomes of each.
local all = require("tributary.driver.all")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local FeedJobs = require("tributary.cosmos.feed_jobs")
local jobs = require("tributary.cosmos.bulk_jobs")
local patching = require("tributary.cosmos.patching")
local Queue = require("tributary.cosmos.bulk_queue")
local tables = require("tributary.support.tables")

---@class tributary.BulkResult
---@field succeeded integer
---@field failures tributary.Failure[] by `position`

---@class tributary.Bulk
---@field result tributary.BulkResult
---@field sender tributary.Sender
---@field container tributary.core.Container
---@field call tributary.Call it has no deadline: each request has its own
---@field timeout number
---@field next_entry fun(): any, any, any
---@field taken integer
---@field queue tributary.BulkQueue
---@field idle tributary.Event[] one for each worker that waits
---@field is_waking boolean? one of those has been woken, and has yet to run
---@field is_reading boolean?
---@field lacks_ranges boolean?
---@field is_looking_up boolean?
---@field looked_up_at number when the last lookup of the ranges ended
---@field is_over boolean? the source has ended
---@field source_error any[]? what it raised, which is raised again once the jobs have ended
---@field failure tributary.Failure? that ends it
---@field has_given_up boolean? so jobs that were waiting are not sent
---@field has_raised boolean? so the workers stop
---@field failing_since number? when the first request began of those in a row that failed transiently
local Bulk = {}
Bulk.__index = Bulk

local DEFAULT_CONCURRENCY = 64
local ENTRIES_IN_A_TURN = 100
local OPTIONS = Call.options({ resend = "boolean", concurrency = "positive" })
local GENERAL_CODES = {
  configuration = true,
  invalid_operation = true,
  timeout = true,
  unauthorized = true,
  unavailable = true,
}

---@param position integer
---@param failure tributary.Failure
function Bulk:note_failure(position, failure)
  failure.position = position
  table.insert(self.result.failures, failure)
end

---Called before a worker waits for anything, while there may be work. One that finds some wakes the next.
function Bulk:wake_one()
  local event = not self.is_waking and table.remove(self.idle)
  if event then
    self.is_waking = true
    event:set()
  end
end

---If this fails, the jobs go alone. They then meet the failure themselves, if it concerns them.
function Bulk:look_up_ranges()
  local call = self.call:within(self.timeout)
  self.is_looking_up = true
  if self.sender:send(call, { kind = "read_container", container = self.container }) then
    FeedJobs.new(self.sender, self.container):spans(call, true)
  end
  self.is_looking_up, self.looked_up_at = false, core.now()
  self.queue:regroup()
end

---@return table? entry nil at the end, or while the queue is full
function Bulk:read_source()
  if self.call:is_cancelled() and not self.is_over then
    self.failure = self.failure or self.call:ending("")
  end
  if self.failure or self.is_over or self.has_raised or not self.queue:has_room() then
    return nil
  end
  local returned, entry, message, failure = pcall(self.next_entry)
  self.is_over = self.is_over or not returned or entry == nil
  if returned and entry ~= nil and (not message or check.kind_of(message) ~= jobs.OPERATION) then
    return entry
  elseif not returned and not failures.is(entry) then
    self.source_error = { entry }
  elseif not returned then
    self.failure = self.failure or entry
  elseif entry ~= nil then
    self.failure = self.failure
      or failures.new(
        "argument",
        "the iterator gave two values: give one table, { partition_key, operation }"
      )
  elseif message ~= nil then
    self.failure = self.failure or failures.adopt("invalid_operation", message, failure)
  end
end

---Reads for one turn, and then lets others run. They also run while an iterator yields, so no job
---waits for a slow source to fill its request.
function Bulk:read()
  self.is_reading = true
  for _ = 1, ENTRIES_IN_A_TURN do
    self:wake_one()
    local entry = self:read_source()
    if entry == nil then
      break
    end
    self.taken = self.taken + 1
    local job, failure = jobs.new(entry, self.taken)
    if failure then
      self:note_failure(self.taken, failure)
    elseif job then
      self.queue:add(job)
      if
        self.lacks_ranges
        and not self.is_looking_up
        and core.now() - self.looked_up_at >= self.timeout
      then
        self:look_up_ranges()
      end
    end
  end
  self:wake_one()
  self.call:give_way()
  self.is_reading = false
end

---Whether other items would meet it too. A request that can be resent ends in an outage only once
---its retries have run out.
---@param failure tributary.Failure
---@param can_resend boolean
---@return boolean
local function is_general(failure, can_resend)
  local code, reason = failure.code, failure.reason
  if code == "outcome_unknown" then
    return can_resend and (reason == "unavailable" or reason == "timeout")
  end
  return GENERAL_CODES[code]
    or (code == "not_found" and reason == "container")
    or (code == "forbidden" and reason ~= "partition_full")
end

---One lost reply to a patch, or one throttled request, does not end the bulk. A whole timeout of
---nothing else does.
---@param failure tributary.Failure?
---@param started number when its request began
---@return boolean
function Bulk:has_failed_too_long(failure, started)
  if not (failure and failures.is_transient(failure)) then
    self.failing_since = nil
    return false
  end
  self.failing_since = self.failing_since or started
  return core.now() - self.failing_since >= self.timeout
end

---@param job tributary.BulkJob
---@param failure tributary.Failure?
function Bulk:finish(job, failure)
  if failure and not (job.type == "Delete" and failure.reason == "item") then
    self:note_failure(job.position, job.maybe_applied and failures.unknown(failure) or failure)
  else
    self.result.succeeded = self.result.succeeded + 1
  end
  self.queue:remove(job)
end

---@param request table
---@return any result, tributary.Failure? failure
function Bulk:send(request)
  if self.has_given_up then
    return nil, failures.new("cancelled", "it was not sent, since the bulk had failed")
  end
  local call = self.call:within(self.timeout)
  call.resend, request.container = self.call.resend, self.container
  local send = request.kind == "patch_item" and patching.send or self.sender.send
  local result, _, failure = send(self.sender, call, request)
  local can_resend = request.kind ~= "patch_item" and not request.never_resend
  -- Jobs with another fate go on, so the failure of their request is not yet the bulk's.
  local fate = request.jobs and request.jobs[1].fate or "failed"
  local own = fate == "failed" and failure or nil
  if self:has_failed_too_long(own, call.started) or (own and is_general(own, can_resend)) then
    self.failure, self.has_given_up = self.failure or own, true
  end
  return result, failure
end

---@param job tributary.BulkJob
function Bulk:send_alone(job)
  local result, failure = self:send(jobs.point_request(job))
  if result == nil and not failure then
    failure = failures.new("not_found", "there is no such item", { reason = "item" })
  end
  self:finish(job, failure)
end

---@param range string
---@param batch tributary.BulkJob[]
---@return tributary.BulkJob[] again
function Bulk:send_together(range, batch)
  local started, again, has_moved = core.now(), {}, false
  local _, unsent =
    self:send({ kind = "bulk", range = range, jobs = batch, never_resend = batch[1].patch ~= nil })
  for _, job in ipairs(batch) do
    local fate, failure = job.fate, job.failure
    job.fate = nil
    if failure then
      job.failure = nil
    end
    -- Only a point request finds out which path is missing.
    if failure and failure.code == "precondition_failed" and job.patch and job.patch.must_exist then
      fate = "alone"
    end
    if fate == "again" then
      again[#again + 1] = job
    elseif fate == "regroup" or fate == "alone" then
      -- The list of ranges can lag behind a split, but the gateway routes a point request itself.
      job.goes_alone, job.was_regrouped = fate == "alone" or job.was_regrouped, true
      has_moved = has_moved or fate == "regroup"
      self.queue:place(job)
    elseif fate then
      self:finish(job, failure)
    else
      ---@cast unsent -nil
      self:finish(job, failures.new(unsent.code, failures.text(unsent), unsent))
    end
  end
  if has_moved and not self.is_looking_up and self.looked_up_at < started then
    self:look_up_ranges()
  end
  return again
end

---Sends the next request, if one is ready.
---@return boolean
function Bulk:send_next()
  local group, batch = self.queue:take()
  if not group then
    return false
  end
  while #batch > 1 do
    self:wake_one()
    batch = self:send_together(group.range --[[@as string]], batch)
  end
  if batch[1] then
    self:wake_one()
    self:send_alone(batch[1])
  end
  self.queue:release(group)
  return true
end

---Every worker can do every step, so one alone finishes the bulk where nothing runs side by side. A
---cancelled one leaves the rest to those that are still busy.
function Bulk:work()
  while not self.has_raised do
    local has_ended = self.is_over or self.failure
    if not has_ended and not self.is_reading and self.queue:has_room() then
      self:read()
    elseif self.is_looking_up or not self:send_next() then
      if (has_ended and self.queue.count == 0) or self.call:is_cancelled() then
        return
      end
      local event = Event.new()
      table.insert(self.idle, event)
      self.call:wait(event, "")
      self.is_waking = false
    end
  end
end

---@param list table
---@return fun(): table?
local function entries_of(list)
  check.list(list, "table", "source")
  for _, entry in ipairs(list) do
    jobs.check_entry(entry)
  end
  local position = 0
  return function()
    position = position + 1
    return list[position]
  end
end

---@param container tributary.Container
---@param source table|function
---@param options table?
---@return tributary.BulkResult? result, tributary.Failure? failure with the `result` so far
return function(container, source, options)
  local call, given = Call.begin(options, OPTIONS)
  local is_list = type(source) == "table" and not (getmetatable(source) or {}).__call
  if type(source) ~= "table" then
    check.argument(source, "function", "source, unless it is a list,")
  end
  local concurrency = given.concurrency or DEFAULT_CONCURRENCY
  local self = setmetatable({
    result = { succeeded = 0, failures = {} },
    sender = container._sender,
    container = container._native,
    call = call,
    timeout = call.timeout,
    next_entry = is_list and entries_of(source --[[@as table]]) or source,
    taken = 0,
    idle = {},
    looked_up_at = -math.huge,
  }, Bulk)
  self.queue = Queue.new(concurrency, function(job)
    local range = core.bulk_locate(self.container, job.partition_key)
    self.lacks_ranges = range == nil
    return range or false
  end)
  call:driver()
  call.deadline = math.huge
  -- One more than can send, since the source may keep one waiting.
  local workers = is_list and math.min(concurrency + 1, #source) or concurrency + 1
  all.each(workers, workers, function()
    local returned, problem = pcall(self.work, self)
    self.has_raised = self.has_raised or not returned
    self:wake_one()
    if not returned then
      error(problem, 0)
    end
  end, call)
  if self.source_error then
    error(self.source_error[1], 0)
  end
  table.sort(self.result.failures, function(a, b)
    return a.position < b.position
  end)
  local failure = self.failure
  if failure then
    return nil,
      failures.new(
        failure.code,
        failures.text(failure),
        tables.merge(failure, { result = self.result })
      )
  end
  return self.result
end
