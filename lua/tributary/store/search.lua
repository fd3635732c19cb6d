-- Finding and counting the entities of a type by their index values.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local continuation = require("tributary.store.continuation")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local index_values = require("tributary.store.index_values")
local tables = require("tributary.support.tables")

---@class tributary.Bounds
---@field above? string|number
---@field at_least? string|number
---@field below? string|number
---@field at_most? string|number

---@class tributary.IndexQuery
---@field where? table<string, tributary.IndexValue|tributary.Bounds> by index
---@field order_by? string
---@field descending? boolean
---@field limit? integer

---@class tributary.IndexRow
---@field entity_id string
---@field values table<string, tributary.IndexValue>

local search = {}

local TYPE = { brook_name = "string", snapshot_storage_name = "string", reducers_hash = "string" }
local BOUNDS = { above = "any", at_least = "any", below = "any", at_most = "any" }
local COUNT_QUERY = { where = "table" }
local FIND_QUERY = { where = "table", order_by = "string", descending = "boolean", limit = "count" }
local COUNT_OPTIONS = Call.options({ session_token = "string" })
local FIND_OPTIONS =
  tables.merge(COUNT_OPTIONS, { continuation = "string", page_size = "positive" })

-- For a caller that takes the query and the options in one table.
search.FIELDS = {
  find = tables.merge(FIND_QUERY, FIND_OPTIONS),
  count = tables.merge(COUNT_QUERY, COUNT_OPTIONS),
}

---@param name string
---@param wanted any
---@return table<string, any> comparisons
local function comparisons_of(name, wanted)
  local is_range = type(wanted) == "table"
  local comparisons = is_range and check.options(wanted, BOUNDS) or { equal = wanted }
  if next(comparisons) == nil then
    check.misuse("the condition on %s has none of above, at_least, below and at_most", name)
  end
  for _, value in pairs(comparisons) do
    local kind = type(value)
    if kind ~= "string" and kind ~= "number" and (is_range or kind ~= "boolean") then
      local kinds = is_range and "a string or a number" or "a string, a number or a boolean"
      check.misuse("%s must be compared with %s, not %s", name, kinds, check.kind_of(value))
    end
  end
  return comparisons
end

---A value may be one that a user typed, so one that no index can hold is a failure, and no misuse.
---@param name string
---@param wanted any nil for any value
---@return tributary.SearchCondition condition, tributary.Failure? failure
local function condition_of(name, wanted)
  index_values.check_name(name)
  local condition, failure = { name = name }, nil ---@type table<string, any>, tributary.Failure?
  for comparison, value in pairs(wanted ~= nil and comparisons_of(name, wanted) or {}) do
    local normal, problem = index_values.normal(value)
    condition[comparison] = normal
    failure = problem and failures.new("argument", name .. " is compared with " .. problem)
      or failure
  end
  return condition, failure
end

---Without an order, a condition that is one value leads: its entities keep their places as they are saved.
---@param query tributary.IndexQuery
---@return string[] names of its indexes, the one that gives the order first
local function names_of(query)
  local where = query.where or {}
  for name in pairs(where) do
    index_values.check_name(name)
  end
  local names = tables.sorted_keys(where)
  local first = query.order_by
    or tables.filter(names, function(name)
      return type(where[name]) ~= "table"
    end)[1]
  if first then
    names = tables.without(names, { first })
    table.insert(names, 1, first)
  end
  if #names > index_values.MAX_INDEXES then
    check.misuse("a query names at most %d indexes", index_values.MAX_INDEXES)
  end
  return names
end

---@param filter tributary.StreamFilter
---@param query tributary.IndexQuery
---@return tributary.StreamKey type_key, tributary.Search search, tributary.Failure? failure
local function checked(filter, query)
  check.argument(filter, "table", "the type")
  check.options(filter, TYPE)
  for part in pairs(TYPE) do
    check.argument(filter[part], "string", part)
  end
  if query.descending and not query.order_by then
    check.misuse("descending needs order_by")
  end
  local type_key, _, failure =
    core.stream_key(filter.brook_name, filter.snapshot_storage_name, "", filter.reducers_hash)
  local conditions = {}
  for position, name in ipairs(names_of(query)) do
    local condition, unusable = condition_of(name, (query.where or {})[name])
    conditions[position], failure = condition, failure or unusable
  end
  local made = {
    conditions = conditions,
    is_ordered = query.order_by ~= nil,
    descending = query.descending or false,
    limit = query.limit and math.floor(query.limit),
  }
  ---@cast type_key -nil
  return type_key, made, failure
end

---@param repository tributary.Repository
---@param filter tributary.StreamFilter
---@param query tributary.IndexQuery?
---@param options tributary.PageOptions?
---@return tributary.Cursor
function search.find(repository, filter, query, options)
  local type_key, wanted, failure = checked(filter, check.options(query, FIND_QUERY))
  local call, given = Call.begin(options, FIND_OPTIONS)
  if failure then
    return Cursor.failed(failure)
  end
  local identity = { "find", continuation.store_of(repository), tostring(type_key), wanted }
  return continuation.cursor(identity, given.continuation, function(position)
    return repository:find(call, type_key, wanted, tables.merge(given, { position = position }))
  end)
end

---@param repository tributary.Repository
---@param filter tributary.StreamFilter
---@param query tributary.IndexQuery?
---@param options table?
---@return integer? count, string? message, tributary.Failure? failure
function search.count(repository, filter, query, options)
  local type_key, wanted, failure = checked(filter, check.options(query, COUNT_QUERY))
  local call, given = Call.begin(options, COUNT_OPTIONS)
  if failure then
    return failures.pass(failure)
  end
  return repository:count(call, type_key, wanted, given)
end

return search
