-- Many operations on a container, each on its own: side by side, but in order for one item.
local all = require("tributary.driver.all")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local Mutex = require("tributary.driver.mutex")
local patching = require("tributary.cosmos.patching")
local tables = require("tributary.support.tables")

---@class tributary.BulkResult
---@field succeeded integer
---@field failures tributary.Failure[] by `position`

---@class tributary.BulkJob
---@field position integer
---@field partition_key tributary.PartitionKey
---@field operation tributary.BatchOperation
---@field item string names its item
---@field after tributary.Event? the end of the previous job on that item
---@field done tributary.Event

---@class tributary.Bulk
---@field result tributary.BulkResult
---@field container tributary.Container
---@field call tributary.Call it has no deadline: each operation has its own
---@field timeout number
---@field next_entry fun(): any, any, any
---@field taken integer
---@field latest table<string, tributary.Event> the `done` of each item's last job, while that runs
---@field is_over boolean?
---@field failure tributary.Failure? that ends it
---@field has_given_up boolean? so jobs that were waiting are not sent
---@field failing_since number? when the first request began of those in a row that failed transiently
local Bulk = {}
Bulk.__index = Bulk

local DEFAULT_CONCURRENCY = 64
local OPERATION = "tributary.batch.operation"
local OPTIONS = Call.options({ resend = "boolean", concurrency = "positive" })
local KINDS = {
  Create = "create_item",
  Upsert = "upsert_item",
  Replace = "replace_item",
  Patch = "patch_item",
  Delete = "delete_item",
  Read = "read_item",
}
local GENERAL_CODES = {
  configuration = true,
  invalid_operation = true,
  timeout = true,
  unauthorized = true,
  unavailable = true,
}

---@param entry any
local function check_entry(entry)
  check.argument(entry, "table", "an entry of a bulk")
  check.partition_key(entry[1])
  check.argument(entry[2], OPERATION, "an entry's second element")
end

---@param position integer
---@param failure tributary.Failure
function Bulk:note_failure(position, failure)
  failure.position = position
  table.insert(self.result.failures, failure)
end

---@return table? entry nil at the end
function Bulk:read_source()
  if self.call:is_cancelled() and not self.is_over then
    self.failure = self.failure or self.call:ending("")
  end
  if self.failure or self.is_over then
    return nil
  end
  local returned, entry, message, failure = pcall(self.next_entry)
  self.is_over = self.is_over or not returned or entry == nil
  if returned and entry ~= nil and check.kind_of(message) ~= OPERATION then
    return entry
  elseif not returned and not failures.is(entry) then
    error(entry, 0)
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

---The same for every spelling of a key: Cosmos takes "t" for { "t" }, and every number for a double.
---@param parts any[]
---@param id string
---@return string
local function name_of_item(parts, id)
  local words = { ("%q"):format(id) }
  for _, part in ipairs(parts) do
    if type(part) == "number" then
      table.insert(words, part == 0 and "0" or ("%.17g"):format(part))
    else
      table.insert(words, type(part) == "string" and ("%q"):format(part) or tostring(part))
    end
  end
  return table.concat(words, " ")
end

---@param operation tributary.BatchOperation
---@return tributary.BatchOperation? copy, string? message, tributary.Failure? failure
local function copy_of(operation)
  local text, message, failure = core.json.encode(operation)
  if not text then
    return nil, message, failure
  end
  return core.json.decode(text)
end

---An iterator may change its tables for the next entry. So a job that has to wait gets copies; any
---other is encoded before the source is read again.
---@param entry table
---@return tributary.BulkJob? job, tributary.Failure? failure
function Bulk:new_job(entry)
  -- Earlier operations have been made, so it is too late to raise.
  local is_valid, problem = pcall(check_entry, entry)
  if not is_valid then
    return nil, failures.new("argument", (tostring(problem):gsub("^.-:%d+: ", "")))
  end
  local key, operation = entry[1], entry[2]
  local parts = type(key) == "table" and tables.merge(key) or { key }
  local item = name_of_item(parts, operation.id)
  local job = {
    position = self.taken,
    partition_key = parts,
    operation = operation,
    item = item,
    after = self.latest[item],
    done = Event.new(),
  }
  if job.after then
    local copy, _, failure = copy_of(operation)
    if not copy then
      return nil, failure
    end
    job.operation = copy
  end
  self.latest[item] = job.done
  return job
end

---@return tributary.BulkJob? job nil at the end
function Bulk:take()
  for entry in self.read_source, self do
    self.taken = self.taken + 1
    local job, failure = self:new_job(entry)
    if not failure then
      return job
    end
    self:note_failure(self.taken, failure)
  end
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
---@return tributary.Failure?
function Bulk:send(job)
  local unready = job.after and self.call:wait(job.after, "behind an operation on the same item")
  if unready then
    return unready
  elseif self.has_given_up then
    return failures.new("cancelled", "it was not sent, since the bulk had failed")
  end
  local sender, request = self.container._sender, tables.merge(job.operation)
  request.kind, request.container = KINDS[request.type], self.container._native
  request.partition_key, request.minimal_reply = job.partition_key, true
  local call = self.call:within(self.timeout)
  call.resend = self.call.resend
  local send = request.type == "Patch" and patching.send or sender.send
  local result, _, failure = send(sender, call, request)
  local can_resend = request.type ~= "Patch" and not request.never_resend
  if
    self:has_failed_too_long(failure, call.started) or (failure and is_general(failure, can_resend))
  then
    self.failure, self.has_given_up = self.failure or failure, true
  end
  if result == nil and not failure then
    return failures.new("not_found", "there is no such item", { reason = "item" })
  end
  return failure
end

---@param take fun(): tributary.BulkJob?
function Bulk:work(take)
  for job in take do
    local returned, failure = pcall(self.send, self, job)
    if self.latest[job.item] == job.done then
      self.latest[job.item] = nil
    end
    job.done:set()
    if not returned then
      self.is_over = true
      error(failure, 0)
    elseif failure then
      self:note_failure(job.position, failure)
    else
      self.result.succeeded = self.result.succeeded + 1
    end
  end
end

---@param list table
---@return fun(): table?
local function entries_of(list)
  check.list(list, "table", "source")
  for _, entry in ipairs(list) do
    check_entry(entry)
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
  local self = setmetatable({
    result = { succeeded = 0, failures = {} },
    container = container,
    call = call,
    timeout = call.timeout,
    next_entry = is_list and entries_of(source --[[@as table]]) or source,
    taken = 0,
    latest = {},
  }, Bulk)
  call:driver()
  call.deadline = math.huge
  local workers, reading = given.concurrency or DEFAULT_CONCURRENCY, Mutex.new()
  local function take()
    return self:take()
  end
  local function take_in_turn() -- an iterator may yield, as a cursor does
    local job, failure = reading:run(self, call, take)
    self.failure = self.failure or failure
    return job
  end
  all.each(is_list and math.min(workers, #source) or workers, workers, function()
    self:work(is_list and take or take_in_turn)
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
