-- Query plans, in the shapes that the service's planner gives.
local json = require("spec.support.gateway.json")
local values = require("spec.support.gateway.values")

local plan = {}

local NAMES =
  { COUNT = "Count", SUM = "Sum", MIN = "Min", MAX = "Max", AVG = "Average", MAKELIST = "MakeList" }
local PARTS = {
  AVG = '{"item": {"sum": SUM$, "count": COUNT$}}',
  MIN = '{"item": MIN$, "item2": {"min": MIN$, "count": COUNT$}}',
  MAX = '{"item": MAX$, "item2": {"max": MAX$, "count": COUNT$}}',
}

local function map(list, fn)
  local mapped = values.array()
  for position, element in ipairs(list or {}) do
    mapped[position] = fn(element)
  end
  return mapped
end

local function text_of(term)
  return term.text
end

local function items_of(terms)
  return "["
    .. table.concat(
      map(terms, function(term)
        return ('{"item": %s}'):format(term.text)
      end),
      ", "
    )
    .. "]"
end

-- The aggregate's name, and the text that gives one range's part of it.
local function split(term, needs)
  if not term.has_aggregate then
    return nil, term.text
  end
  local name, argument = term.text:match("^(%a+)%s*(%b())$")
  name = name and name:upper()
  needs[name == "MAKELIST" and "ListAndSetAggregate" or NAMES[name] and "Aggregate" or "CompositeAggregate"] =
    true
  return NAMES[name],
    (PARTS[name] or '{"item": ' .. tostring(name) .. "$}"):gsub("%$", function()
      return argument
    end)
end

local function payload_of(query, info, needs)
  if query.value then
    local aggregate, text = split(query.value, needs)
    info.aggregates[1] = aggregate
    return aggregate and "[" .. text .. "]" or text
  end
  local members = map(query.columns, function(column)
    local aggregate, text = split(column, needs)
    if query.has_aggregate or query.groups then
      table.insert(info.groupByAliases, column.name)
      info.groupByAliasToAggregateType[column.name] = aggregate or json.null
      needs.NonValueAggregate = needs.NonValueAggregate or aggregate
    end
    return ('"%s": %s'):format(column.name, text)
  end)
  return query.columns and "{" .. table.concat(members, ", ") .. "}" or query.alias
end

local function rewrite(query, info, needs)
  local payload, where = payload_of(query, info, needs), query.where and query.where.text
  local selection, rest = "VALUE " .. payload, ""
  if query.groups then
    selection = ("%s AS groupByItems, %s AS payload"):format(items_of(query.groups), payload)
    rest = " GROUP BY " .. table.concat(info.groupByExpressions, ", ")
  elseif query.order then
    selection = ("%s._rid, %s AS orderByItems, %s AS payload"):format(
      query.alias,
      items_of(query.order),
      payload
    )
    where = (where and "(" .. where .. ") AND " or "")
      .. "({documentdb-formattableorderbyquery-filter})"
    rest = " ORDER BY "
      .. table.concat(
        map(query.order, function(term)
          return term.text .. (term.descending and " DESC" or "")
        end),
        ", "
      )
  elseif query.has_aggregate and not query.value then
    selection = payload .. " AS payload"
  elseif not query.has_aggregate and not query.offset and not (query.distinct and query.top) then
    return ""
  end
  if not (query.distinct or query.groups or query.has_aggregate) then
    selection = (query.top and "TOP " .. query.top .. " " or "") .. selection
    rest = rest .. (query.offset and " OFFSET 0 LIMIT " .. query.offset + query.limit or "")
  end
  return ("SELECT %s %s%s%s"):format(
    selection,
    query.from,
    where and " WHERE " .. where or "",
    rest
  )
end

local function distinct_type(query)
  local is_ordered = query.order and query.value and query.order[1].text == query.value.text
  return not query.distinct and "None" or is_ordered and "Ordered" or "Unordered"
end

-- Gives the plan, and the set of features that it needs of a client. With `epk`, the query is pinned
-- to that key.
function plan.make(query, epk)
  local needs = {
    OrderBy = query.order,
    MultipleOrderBy = query.order and query.order[2],
    Top = query.top,
    OffsetAndLimit = query.offset,
    Distinct = query.distinct,
    GroupBy = query.groups,
  }
  local info = {
    distinctType = distinct_type(query),
    top = query.top or json.null,
    offset = query.offset or json.null,
    limit = query.limit or json.null,
    orderBy = map(query.order, function(term)
      return term.descending and "Descending" or "Ascending"
    end),
    orderByExpressions = map(query.order, text_of),
    groupByExpressions = map(query.groups, text_of),
    groupByAliases = values.array(),
    groupByAliasToAggregateType = values.object(),
    aggregates = values.array(),
    hasSelectValue = query.value ~= nil,
    hasNonStreamingOrderBy = false,
    dCountInfo = json.null,
  }
  info.rewrittenQuery = rewrite(query, info, needs)
  for feature, is_needed in pairs(needs) do
    needs[feature] = is_needed and true or nil
  end
  return {
    partitionedQueryExecutionInfoVersion = 2,
    queryInfo = info,
    queryRanges = {
      { min = epk or "", max = epk or "FF", isMinInclusive = true, isMaxInclusive = epk ~= nil },
    },
  },
    needs
end

return plan
