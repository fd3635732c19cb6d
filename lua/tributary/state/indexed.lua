-- The calls on a type's indexes.
local all = require("tributary.driver.all")
local Call = require("tributary.driver.call")
local change = require("tributary.change")
local check = require("tributary.support.check")
local search = require("tributary.store.search")

local indexed = {}

local QUERY_FIELDS = { where = true, order_by = true, descending = true, limit = true }
local REINDEX_OPTIONS = Call.options({ on_corrupt = "function", concurrency = "positive" })
local DEFAULT_CONCURRENCY, PAGE_SIZE = 8, 500

---@param state_type tributary.StateType
---@return tributary.StreamFilter
local function filter_of(state_type)
  local definition = state_type.definition
  if not state_type.indexes then
    check.misuse("%s has no indexes: see the type option indexes", definition.name)
  end
  state_type:require_feature("find")
  return {
    brook_name = definition.brook_name,
    snapshot_storage_name = definition.name,
    reducers_hash = definition.reducers_hash,
  }
end

---A typing mistake would match nothing.
---@param state_type tributary.StateType
---@param name any
local function check_name(state_type, name)
  if not state_type.indexes.functions[name] then
    check.unknown_name(name, state_type.indexes.functions, "index name")
  end
end

---@param method "find"|"count"
---@param state_type tributary.StateType
---@param given table? a query, and perhaps options
---@param options table?
---@return any ...
function indexed.search(method, state_type, given, options)
  local filter, query, rest = filter_of(state_type), {}, {}
  check.optional(given, "table", "query")
  check.optional(options, "table", "options")
  for name, value in pairs(check.options(given, search.FIELDS[method])) do
    (QUERY_FIELDS[name] and query or rest)[name] = value
  end
  for name, value in pairs(options or {}) do
    rest[name] = value
  end
  check.optional(query.where, "table", "where")
  for name in pairs(query.where or {}) do
    check_name(state_type, name)
  end
  if query.order_by ~= nil then
    check_name(state_type, query.order_by)
  end
  return state_type.store[method](state_type.store, filter, query, rest)
end

---@param rows tributary.Cursor
---@return table<string, true>? entity_ids, tributary.Failure? failure
local function ids_of(rows)
  local ids = {}
  while true do
    local row, _, failure = rows:next()
    if not row then
      return not failure and ids or nil, failure
    end
    ids[row.entity_id] = true
  end
end

---@param state_type tributary.StateType
---@param options table?
---@return integer? written, tributary.Failure? failure
function indexed.reindex(state_type, options)
  local call, given = Call.begin(options, REINDEX_OPTIONS)
  local store, filter, written = state_type.store, filter_of(state_type), 0
  local function own(more)
    return call:renew():inner_options(more)
  end
  local found, failure = ids_of(store:find(filter, {}, own({ page_size = PAGE_SIZE })))
  if not found then
    return nil, failure
  end

  local function refresh(key)
    local id = key.stream.entity_id
    local entity = state_type:entity(id) --[[@as tributary.Entity]]
    local was_written, fault = change.reindex(Call.begin(own()), state_type, entity, found[id])
    written = written + (was_written and 1 or 0)
    if fault then
      fault.entity_id = id
    end
    if fault and fault.code == "corrupt" and given.on_corrupt then
      given.on_corrupt(fault)
    else
      failure = failure or fault
    end
    call:give_way()
  end

  local keys = store:keys(filter, own({ page_size = PAGE_SIZE, on_corrupt = given.on_corrupt }))
  local concurrency = call.blocking and 1 or given.concurrency or DEFAULT_CONCURRENCY
  repeat
    local page, continuation, unlisted = keys:page()
    if not page then
      return nil, unlisted
    end
    all.each(#page, concurrency, function(position)
      if not failure and page[position].version == 0 then
        refresh(page[position])
      end
    end)
  until failure or not continuation
  return not failure and written or nil, failure
end

return indexed
