-- Earlier states of an entity, in a sibling stream. Each is stored under its time as a version, and
-- version 0 lists those times, so that no provider needs a query.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@class tributary.Backups
---@field private state_type tributary.StateType
---@field private policy { every: number, keep: integer }?
---@field private latest table<string, integer> by entity, as far as this process has seen
---@field private remembered integer
local Backups = {}
Backups.__index = Backups

local SUFFIX = "~backups"
local DEFAULTS = { every = 3600, keep = 24 }
local MOST_REMEMBERED = 50000

---@param state_type tributary.StateType
---@return tributary.Backups
function Backups.new(state_type)
  local given = state_type.definition.backups
  return setmetatable({
    state_type = state_type,
    policy = given and tables.merge(DEFAULTS, given ~= true and given or nil) or nil,
    latest = {},
    remembered = 0,
  }, Backups)
end

---@param entity tributary.Entity
---@param version integer
---@return tributary.Entity? sibling, tributary.Failure? failure
local function sibling(entity, version)
  local stream, _, failure = core.parse_stream_key(entity:name() .. SUFFIX)
  local key
  if stream then
    key, _, failure = stream:at(version)
  end
  if not key then
    return nil, failure
  end
  return (Entity.new(entity.store, key, "application/json"))
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param version integer
---@return tributary.View|false|nil view, tributary.Failure? failure
local function read_sibling(call, entity, version)
  local found, failure = sibling(entity, version)
  if not found then
    return nil, failure
  end
  return found:read(call)
end

---@param call tributary.Call
---@param entity tributary.Entity
---@return { view: tributary.View, times: integer[] }? index
---@return tributary.Failure? failure
local function read_index(call, entity)
  local view, failure = read_sibling(call, entity, 0)
  if not view then
    return nil, failure
  end
  local times = core.json.decode(view.state and view.state.bytes or "[]")
  if type(times) ~= "table" or #tables.filter(times, core.is_whole) ~= #times then
    return nil, failures.new("corrupt", "the list of backups of " .. entity:name() .. " is damaged")
  end
  return { view = view, times = tables.merge(times) }
end

---@param call tributary.Call
---@param entity tributary.Entity
---@return integer[]? times oldest first
---@return tributary.Failure? failure
function Backups.list(call, entity)
  local index, failure = read_index(call, entity)
  return index and index.times, failure
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param time integer
---@return tributary.View? backup, tributary.Failure? failure
function Backups.read(call, entity, time)
  local view, failure = read_sibling(call, entity, time)
  if failure then
    return nil, failure
  elseif not view or not view.header or not view.state then
    return nil,
      failures.new(
        "not_found",
        ("%s has no backup from %d"):format(entity:name(), time),
        { reason = "item" }
      )
  end
  return view
end

---@param call tributary.Call
---@param entity tributary.Entity
---@return integer? removed, tributary.Failure? failure
function Backups:delete(call, entity)
  local index = sibling(entity, 0)
  self.latest[entity:name()] = nil
  if not index then
    return 0 -- the key is too long to have had a sibling
  end
  return failures.outcome(entity.store:delete_all(index.key.stream, call:inner_options()))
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
  return not latest or math.max(os.time() - latest, 0) >= self.policy.every
end

---@private
---@param call tributary.Call
---@param entity tributary.Entity
---@param state tributary.Stored
---@return tributary.Failure?
function Backups:add(call, entity, state)
  local index, failure = read_index(call, entity)
  if not index then
    return failure
  end
  local times = index.times
  if not self:is_due(times[#times]) then
    return self:remember(entity:name(), times[#times])
  end

  local time = math.max(os.time(), (times[#times] or 0) + 1)
  local backup = assert(sibling(entity, time))
  local write, _
  write, failure = backup:prepare({}, { header = {}, state = state })
  if write then
    write.overwrite = true
    _, failure = backup:send(call, write)
  end
  times[#times + 1] = time
  while not failure and #times > self.policy.keep do
    _, failure = assert(sibling(entity, table.remove(times, 1))):delete(call)
  end
  if not failure then
    local list =
      { bytes = assert(core.json.encode(times)), encoding = core.frame.PLAIN, schema = 1 }
    _, failure = assert(sibling(entity, 0)):write(call, index.view, { state = list })
  end
  if not failure then
    self:remember(entity:name(), time)
  end

  -- If the entity was deleted meanwhile, its backups must not outlive it.
  local current = entity:read(call)
  if current and not current.state then
    return (select(2, self:delete(call, entity)))
  end
  return failure
end

---Keeps a state that has just been saved, if a backup is due. A failure is only logged.
---@param call tributary.Call
---@param entity tributary.Entity
---@param state tributary.Stored
function Backups:keep(call, entity, state)
  if self.policy and self:is_due(self.latest[entity:name()]) then
    local failure = self:add(call, entity, state)
    if failure and failure.reason ~= "closed" then -- its host has stopped meanwhile
      self.state_type.logger:warn(
        ("%s was saved, but not backed up: %s"):format(entity:name(), failure.message)
      )
    end
  end
end

return Backups
