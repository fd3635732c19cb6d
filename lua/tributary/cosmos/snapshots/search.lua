-- A search of the documents' `indexed` field, as a query. Every value is a parameter. An index's name
-- is written into the text, and the store has checked that it is a plain word.
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

local search = {}

local OPERATORS = { equal = "=", above = ">", at_least = ">=", below = "<", at_most = "<=" }
local COMPARISONS = { "equal", "above", "at_least", "below", "at_most" }
local EXACT_BELOW = 2 ^ 53

---@param condition tributary.SearchCondition
---@return string
local function path_of(condition)
  return ('c.indexed["%s"]'):format(condition.name)
end

---@param type_key tributary.StreamKey
---@param conditions tributary.SearchCondition[]
---@return string source, table<string, any> parameters
local function source_of(type_key, conditions)
  local clauses = { "c.brookName = @brook", "c.projectionType = @name", "c.reducersHash = @hash" }
  local parameters = {
    ["@brook"] = type_key.brook_name,
    ["@name"] = type_key.snapshot_storage_name,
    ["@hash"] = type_key.reducers_hash,
  }
  for position, condition in ipairs(conditions) do
    local comparisons = tables.filter(COMPARISONS, function(comparison)
      return condition[comparison] ~= nil
    end)
    for _, comparison in ipairs(comparisons) do
      local parameter = ("@%s%d"):format(comparison, position)
      table.insert(
        clauses,
        ("%s %s %s"):format(path_of(condition), OPERATORS[comparison], parameter)
      )
      parameters[parameter] = condition[comparison]
    end
    if not comparisons[1] then
      table.insert(clauses, ("IS_DEFINED(%s)"):format(path_of(condition)))
    end
  end
  if not conditions[1] then
    table.insert(clauses, "IS_DEFINED(c.indexed)")
  end
  return " FROM c WHERE " .. table.concat(clauses, " AND "), parameters
end

---It sorts by one path, which needs no composite index.
---@param type_key tributary.StreamKey
---@param wanted tributary.Search
---@return string sql, table<string, any> parameters
function search.rows_query(type_key, wanted)
  local source, parameters = source_of(type_key, wanted.conditions)
  local top = wanted.limit and ("TOP %d "):format(wanted.limit) or ""
  local order = wanted.is_ordered and " ORDER BY " .. path_of(wanted.conditions[1]) or ""
  return ("SELECT %sc.projectionId, c.indexed%s%s%s"):format(
    top,
    source,
    order,
    wanted.descending and " DESC" or ""
  ),
    parameters
end

---@param type_key tributary.StreamKey
---@param wanted tributary.Search
---@return string sql, table<string, any> parameters
function search.count_query(type_key, wanted)
  local source, parameters = source_of(type_key, wanted.conditions)
  return "SELECT VALUE COUNT(1)" .. source, parameters
end

---Cosmos keeps a double, and may spell a large one as an integer, or with more digits than it has.
---@param value any
---@return any
local function as_stored(value)
  if type(value) == "userdata" and value ~= core.json.null then
    value = core.json.to_number(value)
  end
  return type(value) == "number" and math.abs(value + 0.0) >= EXACT_BELOW and value + 0.0 or value
end

---@param next_documents tributary.Pager
---@return tributary.Pager rows
function search.rows(next_documents)
  return function()
    local documents, message, failure = next_documents()
    local rows = {}
    for position, document in ipairs(documents or {}) do
      if type(document.projectionId) ~= "string" or type(document.indexed) ~= "table" then
        return failures.fail("corrupt", "a document has a damaged 'projectionId' or 'indexed'")
      end
      local values = {}
      for name, value in pairs(document.indexed) do
        values[name] = as_stored(value)
      end
      rows[position] = { entity_id = document.projectionId, values = values }
    end
    return documents and rows, message, failure
  end
end

return search
