-- Every write is create-only or under an etag, so a copy can be interrupted and run again.
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local BATCH_SIZE = 1000

-- What can be wrong with one snapshot. Any other failure would be the same for the rest.
local OWN_FAULTS =
  { argument = true, conflict = true, corrupt = true, precondition_failed = true, too_large = true }

---@param a tributary.Envelope
---@param b tributary.Envelope
---@return boolean
local function are_same(a, b)
  return a.data == b.data
    and a.data_content_type == b.data_content_type
    and a.data_size_bytes == b.data_size_bytes
end

---@class tributary.cli.Copy
---@field from tributary.Store
---@field to tributary.Store
---@field stores tributary.cli.Stores
---@field overwrite boolean?

---@param job tributary.cli.Copy
---@param key tributary.SnapshotKey
---@return "copied"|"present"|"replaced"|"differing"|"gone"|nil outcome, tributary.Failure? failure
local function copy_one(job, key)
  local envelope, _, unread = job.from:read(key, job.stores:options())
  if not envelope then
    return not unread and "gone" or nil, unread
  end
  local _, _, refusal = job.to:write(key, envelope, job.stores:options({ if_absent = true }))
  if not refusal or (refusal.code ~= "conflict" and refusal.code ~= "outcome_unknown") then
    return not refusal and "copied" or nil, refusal
  end

  local existing, _, damage = job.to:read(key, job.stores:options())
  if existing and are_same(existing, envelope) then
    return refusal.code == "conflict" and "present" or "copied"
  elseif not existing and (not damage or damage.code ~= "corrupt") then
    return nil, damage or refusal
  elseif not job.overwrite then
    return "differing"
  end
  local _, _, failure = job.to:write(
    key,
    envelope,
    job.stores:options({ if_match = existing and existing.etag or "*" })
  )
  return not failure and "replaced" or nil, failure
end

---@param job tributary.cli.Copy
---@param filter tributary.StreamFilter?
---@return fun(done: integer)
local function progress_of(job, filter)
  if not terminal.shows_progress() then
    return function() end
  end
  local total = 0
  for _ in job.from:keys(filter, job.stores:options()):each() do
    total = total + 1
  end
  return terminal.progress_bar(total)
end

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local job =
    { stores = stores, overwrite = arguments.overwrite, from = stores:open(arguments.from) }
  job.to = stores:open(arguments.to, { connection_name = arguments.to_connection })
  local show_progress = progress_of(job, arguments.filter)
  local counts = { copied = 0, present = 0, replaced = 0, differing = 0, gone = 0, failed = 0 }
  local done, fatal = 0, nil

  ---@param key tributary.SnapshotKey
  local function copy_and_report(key)
    local outcome, failure = copy_one(job, key)
    if failure and not OWN_FAULTS[failure.code] then
      fatal = fatal or failure
      return
    elseif failure or outcome == "differing" then
      terminal.complain(
        ("%s: %s"):format(
          tostring(key),
          failure and failure.message or "it differs at the target; --overwrite replaces it"
        )
      )
    end
    counts[outcome or "failed"], done = counts[outcome or "failed"] + 1, done + 1
    show_progress(done)
  end

  local keys = job.from:keys(arguments.filter, stores:options()):each()
  repeat
    local batch = {}
    for key in keys do
      batch[#batch + 1] = function()
        return fatal or copy_and_report(key)
      end
      if #batch >= math.max(BATCH_SIZE, arguments.concurrency) then
        break
      end
    end
    tributary.all(batch, { concurrency = arguments.concurrency })
    if fatal then
      error(
        ("%s. %s were done: run the copy again to go on"):format(
          fatal.message,
          terminal.plural(done, "snapshot")
        ),
        0
      )
    end
  until #batch == 0
  terminal.clear_progress()
  terminal.say(
    ("%d copied, %d already there, %d replaced, %d differing, %d failed"):format(
      counts.copied,
      counts.present,
      counts.replaced,
      counts.differing,
      counts.failed
    )
  )
  return counts.differing + counts.failed == 0
end
