-- The entries of a bulk, as jobs that no longer depend on the caller's tables.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@alias tributary.BulkFate "applied"|"failed"|"again"|"regroup"|"alone"

---@class tributary.BulkJob
---@field position integer
---@field partition_key tributary.PartitionKey
---@field type string
---@field id string
---@field if_match string?
---@field json string the operation, as a bulk request has it
---@field body_size integer
---@field patch table? a copy of the operation, if it is a patch
---@field item string names its item
---@field following tributary.BulkJob? the next job on that item
---@field goes_alone boolean? as a point request
---@field was_regrouped boolean?
---@field fate tributary.BulkFate? the core sets this and the next two fields, when a request ends
---@field failure tributary.Failure?
---@field maybe_applied boolean?

local jobs = {}

jobs.OPERATION = "tributary.batch.operation"

local KINDS = {
  Create = "create_item",
  Upsert = "upsert_item",
  Replace = "replace_item",
  Patch = "patch_item",
  Delete = "delete_item",
  Read = "read_item",
}

---@param entry any
function jobs.check_entry(entry)
  check.argument(entry, "table", "an entry of a bulk")
  check.partition_key(entry[1])
  check.argument(entry[2], jobs.OPERATION, "an entry's second element")
  if entry[3] ~= nil then
    check.misuse("an entry of a bulk has one operation")
  end
end

---Cosmos takes every number for a double. A string has its length, so no two keys run together.
---@param part tributary.KeyPart
---@param rest string
---@return string
local function name_with(part, rest)
  if type(part) == "string" then
    return #part .. ":" .. part .. rest
  elseif type(part) == "number" then
    return (part == 0 and "0" or ("%.17g"):format(part)) .. " " .. rest
  end
  return tostring(part) .. " " .. rest
end

---The same for every spelling of a key: Cosmos takes "t" for { "t" }.
---@param key tributary.PartitionKey
---@param id string
---@return string
local function name_of_item(key, id)
  if type(key) ~= "table" then
    return name_with(key, id)
  end
  local name = id
  for _, part in ipairs(key) do
    name = name_with(part, name)
  end
  return name
end

---An iterator may change its tables for the next entry, so the job has copies.
---@param entry table
---@param position integer
---@return tributary.BulkJob? job, tributary.Failure? failure
function jobs.new(entry, position)
  -- Earlier operations have been made, so it is too late to raise.
  local is_valid, problem = pcall(jobs.check_entry, entry)
  if not is_valid then
    return nil, failures.new("argument", (tostring(problem):gsub("^.-:%d+: ", "")))
  end
  local key, operation = entry[1], entry[2]
  local json, body_size, failure = core.bulk_encode(key, operation)
  if not json then
    return nil, failure
  end
  -- With its `fate`, the usual job has eight fields. A ninth would double the table's size.
  local job = {
    position = position,
    partition_key = type(key) == "table" and tables.merge(key) or key,
    type = operation.type,
    id = operation.id,
    json = json,
    body_size = body_size,
    item = name_of_item(key, operation.id),
  }
  if operation.type == "Patch" then
    local text, _, unencoded = core.json.encode(operation)
    local copy, _, undecoded = core.json.decode(text or "{}")
    job.patch, failure = copy, unencoded or undecoded
  elseif operation.type == "Read" then
    job.goes_alone = true -- so that it has a read's routing, and is always resent
  elseif operation.if_match then
    job.if_match = operation.if_match
  end
  return not failure and job or nil, failure
end

---What the core has told a job after its request. It leaves the job ready for another.
---@param job tributary.BulkJob
---@param request_failure tributary.Failure?
---@return tributary.BulkFate fate, tributary.Failure? failure if it has "failed"
function jobs.take_fate(job, request_failure)
  local fate, failure = job.fate, job.failure
  job.fate = nil
  if not fate then -- the request ended before it was sent
    ---@cast request_failure -nil
    return "failed",
      failures.new(request_failure.code, failures.text(request_failure), request_failure)
  elseif not failure then
    return fate
  end
  job.failure = nil
  if failure.code == "precondition_failed" and job.patch and job.patch.must_exist then
    return "alone" -- only a point request finds out which path is missing
  end
  return fate, failure
end

---@param job tributary.BulkJob
---@return table request without its container
function jobs.point_request(job)
  local request = job.patch and tables.merge(job.patch)
    or { id = job.id, if_match = job.if_match, body = job.json:sub(-job.body_size - 1, -2) }
  request.kind, request.partition_key = KINDS[job.type], job.partition_key
  request.minimal_reply = true
  return request
end

return jobs
