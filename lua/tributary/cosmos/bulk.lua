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
---@field turn_seconds number the longest that it reads the source without letting replies in
---@field taken integer
---@field overtakable table<string, true> items with a write that was resent, whose first attempt may still land
---@field queue tributary.BulkQueue
---@field idle tributary.Event[] one for each worker that waits
---@field is_waking boolean? one of those has been woken, and has yet to run
---@field is_reading boolean?
---@field lacks_ranges boolean?
---@field is_looking_up boolean?
---@field looked_up_at number when the last lookup of the ranges ended
---@field is_over boolean? the source has ended
---@field failure tributary.Failure? that ends it
---@field has_given_up boolean? so jobs that were waiting are not sent
---@field has_raised boolean? so the workers stop
---@field failing_since number? when the first request began of those in a row that failed transiently
---@field progressed_at number when a request last ended otherwise
local Bulk = {}
Bulk.__index = Bulk

local DEFAULT_CONCURRENCY = 64
local ENTRIES_IN_A_TURN, SECONDS_IN_A_TURN = 100, 0.01
-- Nothing is sent during a lookup of the ranges, and writes can do without them.
local LONGEST_LOOKUP_SECONDS = 2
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

---Wakes one idle worker, unless one is already waking. A worker calls this before it reads or sends, so
---that ready jobs never wait for a busy worker.
function Bulk:wake_one()
  local event = not self.is_waking and table.remove(self.idle)
  if event then
    self.is_waking = true
    event:set()
  end
end

---If this fails, the jobs go alone. They then meet the failure themselves, if it concerns them.
function Bulk:look_up_ranges()
  local call = self.call:within(math.min(self.timeout, LONGEST_LOOKUP_SECONDS))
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
  self.is_over = self.is_over or not returned or not entry
  if not returned then -- raising it again would lose the result so far
    failure = failures.is(entry) and entry
      or failures.new("invalid_operation", "the iterator raised: " .. tostring(entry))
  elseif not entry then
    failure = message ~= nil and failures.adopt("invalid_operation", message, failure) or nil
  elseif check.kind_of(message) == jobs.OPERATION then
    failure = failures.new(
      "argument",
      "the iterator gave two values: give one table, { partition_key, operation }"
    )
  else
    return entry
  end
  self.failure = self.failure or failure
end

---Reads for one turn, and then lets others run. They also run while an iterator yields, so no job
---waits for a slow source to fill its request.
function Bulk:read()
  local turn_ends = core.now() + self.turn_seconds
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
    if core.now() >= turn_ends then
      break
    end
  end
  self:wake_one()
  self.call:sleep(0) -- unlike `give_way`, this lets replies in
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

---Ends the bulk at a cancel, at a general failure, or after a whole timeout of nothing but transient
---failures. One lost reply to a patch, or one throttled request, does not end it.
---@param failure tributary.Failure? nil if the request achieved something
---@param started number when the request began
---@param request table
function Bulk:review(failure, started, request)
  local can_resend = request.kind ~= "patch_item" and not request.never_resend
  if failure and failures.is_transient(failure) then
    self.failing_since = self.failing_since or math.max(started, self.progressed_at)
  else
    self.failing_since, self.progressed_at = nil, core.now()
  end
  local has_failed_too_long = self.failing_since and core.now() - self.failing_since >= self.timeout
  if failure and self.call:is_cancelled() then
    self.failure = self.failure or self.call:ending("")
  elseif has_failed_too_long or (failure and is_general(failure, can_resend)) then
    self.failure, self.has_given_up = self.failure or failure, true
  end
end

---@param job tributary.BulkJob
---@param failure tributary.Failure?
---@return tributary.Failure? failure of its request, as it is reported
function Bulk:finish(job, failure)
  if failure and job.type == "Delete" and failure.reason == "item" then
    failure = nil
  elseif failure and job.maybe_applied then
    failure = failures.unknown(failure)
  end
  if failure then
    self:note_failure(job.position, failure)
  elseif self.overtakable[job.item] and job.type ~= "Read" then
    local text =
      "it was applied, but an earlier write to the item got no answer, and may land after it"
    self:note_failure(job.position, failures.new("outcome_unknown", text, { reason = "timeout" }))
  else
    self.result.succeeded = self.result.succeeded + 1
    self.overtakable[job.item] = job.maybe_applied or self.overtakable[job.item]
  end
  self.queue:remove(job)
  return failure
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
  return result, failure
end

---@param job tributary.BulkJob
function Bulk:send_alone(job)
  local started, request = core.now(), jobs.point_request(job)
  local result, failure = self:send(request)
  if result == nil and not failure then
    failure = failures.new("not_found", "there is no such item", { reason = "item" })
  end
  job.maybe_applied = job.maybe_applied or request.maybe_applied
  self:review(self:finish(job, failure), started, request)
end

---@param range string
---@param batch tributary.BulkJob[]
---@return tributary.BulkJob[] again those for the next request to this range
function Bulk:send_together(range, batch)
  local request =
    { kind = "bulk", range = range, jobs = batch, never_resend = batch[1].type == "Patch" }
  local started = core.now()
  local _, request_failure = self:send(request)
  local again, has_moved, failed, last_failure = {}, false, 0, nil
  for _, job in ipairs(batch) do
    local fate, failure = jobs.take_fate(job, request_failure)
    if fate == "again" then
      again[#again + 1] = job
    elseif fate == "alone" then
      job.goes_alone = true
      self.queue:place(job)
    elseif fate == "regroup" then
      -- The second time it goes alone: the list of ranges can lag behind a split, and the gateway
      -- routes a point request itself.
      job.goes_alone, job.was_regrouped, has_moved = job.was_regrouped, true, true
      self.queue:place(job)
    else
      last_failure = self:finish(job, failure)
      failed = failed + (last_failure and 1 or 0)
    end
  end
  self:review(failed == #batch and last_failure or nil, started, request)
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
  self:wake_one()
  if batch[2] then
    repeat -- even for one job, since the pause that Cosmos asked for is noted under the range
      batch = self:send_together(group.range --[[@as string]], batch)
      self:wake_one()
    until not batch[1]
  else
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
    turn_seconds = is_list and math.huge or SECONDS_IN_A_TURN,
    taken = 0,
    overtakable = {},
    progressed_at = -math.huge,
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
  -- One worker more than `concurrency`, because one may be waiting inside the iterator.
  local workers = is_list and math.min(concurrency + 1, #source) or concurrency + 1
  all.each(workers, workers, function()
    local returned, problem = pcall(self.work, self)
    self.has_raised = self.has_raised or not returned
    self:wake_one()
    if not returned then
      error(problem, 0)
    end
  end, call)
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
