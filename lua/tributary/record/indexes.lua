-- A type's indexes, and the values that they take from a state.
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local index_values = require("tributary.store.index_values")
local tables = require("tributary.support.tables")
local yields = require("tributary.driver.yields")

---@alias tributary.Indexed table<string, tributary.IndexValue> by index; never empty

---@class tributary.Indexes
---@field functions table<string, fun(state: any): tributary.IndexValue?>
---@field private names string[]
---@field private type_name string
---@field private logger tributary.Logger
---@field private logged_at table<string, number> by index
local Indexes = {}
Indexes.__index = Indexes

local SECONDS_BETWEEN_LOGS = 60

---@param definition tributary.SnapshotType one with `indexes`
---@param logger tributary.Logger
---@return tributary.Indexes
function Indexes.new(definition, logger)
  return setmetatable({
    functions = definition.indexes,
    names = tables.sorted_keys(definition.indexes),
    type_name = definition.name,
    logger = logger,
    logged_at = {},
  }, Indexes)
end

---@param fn function
---@param state any
---@return tributary.IndexValue? value, string? problem
local function value_of(fn, state)
  local value = yields.forbid(fn, state)
  if value == nil or value == core.json.null then
    return nil
  end
  local normal, problem = index_values.normal(value)
  return normal, problem and "it gave " .. problem
end

---What a function raises is raised again.
---@param state any
---@return tributary.Indexed? indexed, tributary.Failure? failure
function Indexes:values(state)
  local indexed = {}
  for _, name in ipairs(self.names) do
    local value, problem = value_of(self.functions[name], state)
    if problem then
      local text = ("the index %s cannot hold the state: %s"):format(name, problem)
      return nil, failures.new("argument", text, { reason = "invalid" })
    end
    indexed[name] = value
  end
  return next(indexed) and indexed or nil
end

---One fault may be met in every autosave of every player.
---@private
---@param name string
---@param problem any
function Indexes:log(name, problem)
  if core.now() - (self.logged_at[name] or -math.huge) >= SECONDS_BETWEEN_LOGS then
    self.logged_at[name] = core.now()
    local text = "%s: a state is left out of the index %s, since %s"
    self.logger:error(text:format(self.type_name, name, problem))
  end
end

---For a state that must be stored in any case. An index that fails has no value, and that is logged.
---@param state any
---@return tributary.Indexed?
function Indexes:usable_values(state)
  local indexed = {}
  for _, name in ipairs(self.names) do
    local returned, value, problem = pcall(value_of, self.functions[name], state)
    if returned and not problem then
      indexed[name] = value
    else
      self:log(name, problem or ("it raised: " .. tostring(value)))
    end
  end
  return next(indexed) and indexed or nil
end

return Indexes
