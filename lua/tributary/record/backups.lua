-- Earlier states of an entity, in a sibling stream. Each is stored under its time as a version. Version
-- 0 lists those times in the order that they were made, so that a provider needs no query.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@class tributary.Backup
---@field time integer
---@field state tributary.Stored
---@field header tributary.Header? the ids of that time, for a restore that finds none; nil for a bare state

---@class tributary.Backups
---@field private logger tributary.Logger?
---@field private policy { every: number, keep: integer }?
---@field private latest table<string, integer> by entity, as far as this process has seen
---@field private remembered integer
local Backups = { SUFFIX = "~backups" }
Backups.__index = Backups

local DEFAULTS = { every = 3600, keep = 24 }
local MOST_REMEMBERED = 50000
-- Backups that are made within a second get times ahead of the clock. One further ahead than this had a
-- wrong clock.
local LONGEST_LEAD = 300

---@param state_type tributary.StateType
---@return tributary.Backups
function Backups.new(state_type)
  local given = state_type.definition.backups
  return setmetatable({
    logger = state_type.logger,
    policy = given and tables.merge(DEFAULTS, given ~= true and given or nil) or nil,
    latest = {},
    remembered = 0,
  }, Backups)
end

---@param stream tributary.StreamKey
---@return tributary.StreamKey? backups nil if its key is too long to have any
function Backups.stream_of(stream)
  return (core.parse_stream_key(tostring(stream) .. Backups.SUFFIX))
end

---@param stream tributary.StreamKey
---@return string? key of the stream whose backups it holds, if it holds any
function Backups.owner_of(stream)
  local key = tostring(stream)
  return key:sub(-#Backups.SUFFIX) == Backups.SUFFIX and key:sub(1, -#Backups.SUFFIX - 1) or nil
end

---@class tributary.BackupList
---@field stream tributary.StreamKey
---@field view tributary.View of version 0
---@field times integer[] the latest made last

---@param entity tributary.Entity
---@param stream tributary.StreamKey that of its backups
---@param version integer
---@return tributary.Entity
local function sibling(entity, stream, version)
  return Entity.new(entity.store, stream:at(version), "application/json")
end

---Where the provider can list versions, those are the truth, and version 0 only gives their order. So
---a backup is found even if that list was lost, or its writer crashed.
---@param call tributary.Call
---@param entity tributary.Entity
---@return tributary.BackupList? list, tributary.Failure? failure
local function read_list(call, entity)
  local store, stream = entity.store, Backups.stream_of(entity.key.stream)
  if not stream then
    return nil,
      failures.new("argument", "the key of " .. entity:name() .. " is too long to have backups")
  end
  local view, failure = sibling(entity, stream, 0):read(call)
  local times = view and core.json.decode(view.state and view.state.bytes or "[]")
  if view and (type(times) ~= "table" or #tables.filter(times, core.is_whole) ~= #times) then
    times, failure =
      nil, failures.new("corrupt", "the list of backups of " .. entity:name() .. " is damaged")
  end
  if not store.versions or (failure and failure.code ~= "corrupt") then
    return times and { stream = stream, view = view, times = tables.merge(times) } or nil, failure
  end

  local versions, unlisted = failures.outcome(store:versions(stream, call:inner_options()))
  if not versions then
    return nil, unlisted
  end
  local present, listed = tables.set_of(versions), tables.set_of(times or {})
  local last, ordered, later = times and times[#times] or math.huge, {}, {}
  for _, time in ipairs(versions) do
    if time ~= 0 and not listed[time] then
      table.insert(time > last and later or ordered, time)
    end
  end
  for _, time in ipairs(times or {}) do
    ordered[#ordered + 1] = present[time] and time or nil
  end
  for _, time in ipairs(later) do
    ordered[#ordered + 1] = time
  end
  return { stream = stream, view = view or { etag = "*" }, times = ordered }
end

---@param call tributary.Call
---@param entity tributary.Entity
---@return integer[]? times oldest first
---@return tributary.Failure? failure
function Backups.list(call, entity)
  local list, failure = read_list(call, entity)
  if list then
    table.sort(list.times)
  end
  return list and list.times, failure
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param time number
---@return tributary.Backup? backup the latest at or before that time
---@return tributary.Failure? failure
function Backups.read(call, entity, time)
  local times, failure = Backups.list(call, entity)
  local earlier = tables.filter(times, function(each)
    return each <= time
  end)
  local found, view = earlier[#earlier], nil
  if found then
    view, failure = sibling(entity, assert(Backups.stream_of(entity.key.stream)), found):read(call)
  end
  if view and view.state then
    local kept = view.header or {}
    local header = kept.of_frame and { operations = kept.operations, received = kept.received }
    return { time = found, state = view.state, header = header }
  end
  return nil,
    failure or failures.new(
      "not_found",
      entity:name() .. " has no backup from that time or before",
      { reason = "item" }
    )
end

---@param call tributary.Call
---@param entity tributary.Entity
---@return integer? removed, tributary.Failure? failure
function Backups:delete(call, entity)
  local stream = Backups.stream_of(entity.key.stream)
  self.latest[entity:name()] = nil
  if not stream then
    return 0
  end
  local removed, failure = failures.outcome(entity.store:delete_all(stream, call:inner_options()))
  if
    failure
    and failure.code == "argument"
    and #tostring(stream) > core.max_partition_key_bytes
  then
    return 0 -- Cosmos cannot have stored any
  end
  return removed, failure
end

---@private
---@param name string
---@param time integer
function Backups:remember(name, time)
  if self.remembered == MOST_REMEMBERED then
    self.latest, self.remembered = {}, 0
  end
  self.latest[name], self.remembered = time, self.remembered + 1
end

---@private
---@param latest integer?
---@return boolean
function Backups:is_due(latest)
  local age = latest and os.time() - latest
  return not age or age < -LONGEST_LEAD or math.max(age, 0) >= self.policy.every
end

---Stores the backup under the first time that no other has.
---@param call tributary.Call
---@param entity tributary.Entity
---@param list tributary.BackupList
---@param view tributary.View one with a state
---@return integer? time, tributary.Failure? failure
local function store_backup(call, entity, list, view)
  local last, taken = list.times[#list.times] or 0, tables.set_of(list.times)
  local time = last - os.time() > LONGEST_LEAD and os.time() or math.max(os.time(), last + 1)
  local ids = view.header
    and { of_frame = true, operations = view.header.operations, received = view.header.received }
  return etag_retry.run(call, math.huge, function()
    while taken[time] do
      time = time + 1
    end
    taken[time] = true
    local _, failure = sibling(entity, list.stream, time):create_version(
      call,
      { header = ids or {}, state = view.state }
    )
    return etag_retry.written(time, failure)
  end)
end

---The list is written before any backup is deleted, so that a failure leaves too many and never too few.
---@param call tributary.Call
---@param entity tributary.Entity
---@param known tributary.BackupList
---@param time integer of the new one
---@param keep number
---@return tributary.Failure?
local function enlist(call, entity, known, time, keep)
  local dropped, failure = etag_retry.run(call, math.huge, function(attempt)
    local list, unread = known, nil ---@type tributary.BackupList?, tributary.Failure?
    if attempt > 1 then
      list, unread = read_list(call, entity)
    end
    if not list then
      return nil, unread
    end
    local times, surplus = tables.without(list.times, { time }), {}
    times[#times + 1] = time
    while #times > keep do
      surplus[#surplus + 1] = table.remove(times, 1)
    end
    local text =
      { bytes = assert(core.json.encode(times)), encoding = core.frame.PLAIN, schema = 1 }
    local _, unwritten = sibling(entity, list.stream, 0):write(call, list.view, { state = text })
    if unwritten and unwritten.code == "outcome_unknown" then -- writing it again does no harm
      unwritten = failures.new("precondition_failed", "the list may have changed")
    end
    return etag_retry.written(surplus, unwritten)
  end)
  for _, old in ipairs(dropped or {}) do
    failure = failure or select(2, sibling(entity, known.stream, old):delete(call))
  end
  return failure
end

---A read can be stale, so a guarded write has to confirm it.
---@param call tributary.Call
---@param entity tributary.Entity
---@return boolean
local function has_no_state(call, entity)
  local view = entity:read(call)
  if not view or view.state then
    return false
  elseif view.etag then
    return entity:write(call, view, Entity.revise(view, {})) ~= nil
  end
  return entity:delete(call, Entity.SUPERSEDED) == 0
end

---@private
---@param call tributary.Call
---@param entity tributary.Entity
---@param list tributary.BackupList
---@param view tributary.View one with a state
---@param keep number
---@return integer? time, tributary.Failure? failure
function Backups:append(call, entity, list, view, keep)
  local time, failure = store_backup(call, entity, list, view)
  failure = failure or enlist(call, entity, list, time --[[@as integer]], keep)
  if time and not failure then
    self:remember(entity:name(), time)
  end
  -- If the entity was deleted meanwhile, its backups must not outlive it.
  if has_no_state(call, entity) then
    return nil, select(2, self:delete(call, entity))
  end
  return not failure and time or nil, failure
end

---Makes a backup now. One that is to undo a change removes no other, since that change may yet fail, or
---be the restore of the oldest. The next ordinary backup does.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View one with a state
---@param purpose "asked"|"undo"|"undo_if_any" the last makes none for an entity that has none
---@return integer? time, tributary.Failure? failure
function Backups:add(call, entity, view, purpose)
  local list, failure = read_list(call, entity)
  local has_none = list and not list.times[1] or failure and failure.code == "argument"
  if purpose == "undo_if_any" and has_none and not self.policy then
    return nil
  elseif not list then
    return nil, failure
  end
  -- Its time must not lie ahead, or a restore to "now" would pass it over.
  local last = list.times[#list.times]
  while last == os.time() and call:find_driver() and not call:is_over() do
    call:sleep(0.05)
  end
  local keep = purpose == "asked" and self.policy and self.policy.keep or math.huge
  return self:append(call, entity, list, view, keep)
end

---Keeps a state that has just been saved, if a backup is due. A failure is only logged.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View one with a state
function Backups:keep(call, entity, view)
  if not self.policy or not self:is_due(self.latest[entity:name()]) then
    return
  end
  local list, failure = read_list(call, entity)
  if list and self:is_due(list.times[#list.times]) then
    failure = select(2, self:append(call, entity, list, view, self.policy.keep))
  elseif list then
    self:remember(entity:name(), list.times[#list.times])
  end
  if failure and failure.reason ~= "closed" then -- its host has stopped meanwhile
    self.logger:warn(("%s was saved, but not backed up: %s"):format(entity:name(), failure.message))
  end
end

return Backups
