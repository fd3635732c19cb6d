-- The jobs of a bulk that have not ended, and which of them can be sent next. It does no I/O.

---Jobs that can share a request, in the order in which they became ready.
---@class tributary.BulkGroup
---@field name string
---@field range string|false false for jobs that go alone
---@field first integer
---@field last integer
---@field bytes integer
---@field sending integer requests under way
---@field [integer] tributary.BulkJob

---@class tributary.BulkQueue
---@field count integer jobs that have not ended
---@field private bytes integer their size
---@field private sending integer
---@field private concurrency integer
---@field private locate fun(job: tributary.BulkJob): string|false
---@field private latest table<string, tributary.BulkJob> each item's last job
---@field private groups table<string, tributary.BulkGroup>
local Queue = {}
Queue.__index = Queue

local MOST_JOBS = 100
-- Microsoft's SDKs stop at about a tenth of the 2 MB that a request can have.
local MOST_BYTES = 200 * 1024
-- More would only wait out their timeouts behind each other, when the range is throttled.
local REQUESTS_OF_A_GROUP = 4

---@param concurrency integer
---@param locate fun(job: tributary.BulkJob): string|false
---@return tributary.BulkQueue
function Queue.new(concurrency, locate)
  return setmetatable({
    count = 0,
    bytes = 0,
    sending = 0,
    concurrency = concurrency,
    locate = locate,
    latest = {},
    groups = {},
  }, Queue)
end

---Whether to read another entry. The queue holds enough to fill `concurrency` requests, and always takes
---`concurrency` jobs, however large.
---@return boolean
function Queue:has_room()
  local concurrency = self.concurrency
  return self.count < concurrency
    or (self.count < concurrency * MOST_JOBS and self.bytes < concurrency * MOST_BYTES)
end

---For a job whose turn on its item has come. Patches keep to themselves, because a request with one
---cannot be sent again.
---@param job tributary.BulkJob
function Queue:place(job)
  local range = not job.goes_alone and self.locate(job)
  local name = range and (job.type == "Patch" and range .. " patches" or range) or ""
  local group = self.groups[name]
    or { name = name, range = range, first = 1, last = 0, bytes = 0, sending = 0 }
  self.groups[name], group.last, group.bytes = group, group.last + 1, group.bytes + #job.json
  group[group.last] = job
end

---@param job tributary.BulkJob
function Queue:add(job)
  local previous = self.latest[job.item]
  self.latest[job.item], self.count, self.bytes = job, self.count + 1, self.bytes + #job.json
  if previous then
    previous.following = job
  else
    self:place(job)
  end
end

---For a job that has ended.
---@param job tributary.BulkJob
function Queue:remove(job)
  self.count, self.bytes = self.count - 1, self.bytes - #job.json
  if job.following then
    self:place(job.following)
  else
    self.latest[job.item] = nil
  end
end

---@param group tributary.BulkGroup
---@return tributary.BulkJob
local function shift(group)
  local job = group[group.first]
  group[group.first], group.first, group.bytes = nil, group.first + 1, group.bytes - #job.json
  return job
end

---Places the waiting jobs again, after the ranges have changed.
function Queue:regroup()
  local jobs = {}
  for _, group in pairs(self.groups) do
    while group.first <= group.last do
      jobs[#jobs + 1] = shift(group)
    end
  end
  for _, job in ipairs(jobs) do
    self:place(job)
  end
end

---A group sends a partly filled request only when it has none under way. Until then, the request fills up.
---@param group tributary.BulkGroup
---@return boolean
local function is_ready(group)
  local count = group.last - group.first + 1
  if not group.range or group.sending == 0 then
    return count > 0
  end
  return group.sending < REQUESTS_OF_A_GROUP and (count >= MOST_JOBS or group.bytes >= MOST_BYTES)
end

---The jobs of the next request, from the ready group that has waited longest. `release` follows.
---@return tributary.BulkGroup? group, tributary.BulkJob[] jobs
function Queue:take()
  local chosen, oldest = nil, math.huge
  for name, group in pairs(self.sending < self.concurrency and self.groups or {}) do
    if is_ready(group) and group[group.first].position < oldest then
      chosen, oldest = group, group[group.first].position
    elseif group.sending == 0 and group.first > group.last then
      self.groups[name] = nil
    end
  end
  if not chosen then
    return nil, {}
  end
  local jobs, bytes = {}, 0
  repeat
    local job = shift(chosen)
    jobs[#jobs + 1], bytes = job, bytes + #job.json
    local following = chosen.range and #jobs < MOST_JOBS and chosen[chosen.first]
  until not following or bytes + #following.json > MOST_BYTES
  self.sending, chosen.sending = self.sending + 1, chosen.sending + 1
  return chosen, jobs
end

---@param group tributary.BulkGroup whose request has ended
function Queue:release(group)
  self.sending, group.sending = self.sending - 1, group.sending - 1
end

return Queue
