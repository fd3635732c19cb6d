-- Runs a parsed query over entries, each `{ item, number, rid }`, in the order of their numbers.
local values = require("spec.support.gateway.values")

local rows = {}

local function scopes_of(query, entries)
  local scopes = {}
  for _, entry in ipairs(entries) do
    local joined = not query.join and { true }
      or query.join.array({ aliases = { [query.alias] = entry.item } })
    for ordinal, element in ipairs(joined or {}) do
      local scope = { aliases = { [query.alias] = entry.item }, rid = entry.rid }
      if query.join then
        scope.aliases[query.join.alias] = element
      end
      if not query.where or query.where.value(scope) == true then
        scope.place = { number = entry.number, ordinal = ordinal, keys = {} }
        for column, term in ipairs(query.order or {}) do
          scope.place.keys[column] = values.object({ item = term.value(scope) })
        end
        scopes[#scopes + 1] = scope
      end
    end
  end
  return scopes
end

local function grouped(query, scopes)
  local groups, by_key = {}, {}
  for _, scope in ipairs(scopes) do
    local key = ""
    for _, term in ipairs(query.groups or {}) do
      key = key .. values.identity(term.value(scope))
    end
    if not by_key[key] then
      by_key[key] = { aliases = scope.aliases, place = scope.place, group = {} }
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key].group, scope)
  end
  return (groups[1] or query.groups) and groups or { { aliases = {}, group = {} } }
end

function rows.combine(query)
  return query.has_aggregate or query.groups
end

-- Whether one row's place is before another's. Ties follow the first column's direction, or with
-- `against_the_sort` the other one, as a composite index can.
function rows.precedes(query, a, b, against_the_sort)
  for column, term in ipairs(query.order or {}) do
    local order = values.compare(a.keys[column].item, b.keys[column].item)
    if order ~= 0 then
      return order == (term.descending and 1 or -1)
    end
  end
  if a.number == b.number then
    return a.ordinal < b.ordinal
  end
  local falling = query.order and query.order[1].descending ~= (against_the_sort or false)
  return (a.number < b.number) ~= (falling or false)
end

-- Gives a list of `{ value, place }`, without DISTINCT and the limits.
function rows.select(query, entries, against_the_sort)
  local scopes, selected = scopes_of(query, entries), {}
  if rows.combine(query) then
    scopes = grouped(query, scopes)
  elseif query.order then
    table.sort(scopes, function(a, b)
      return rows.precedes(query, a.place, b.place, against_the_sort)
    end)
  end
  for _, scope in ipairs(scopes) do
    local value = scope.aliases[query.alias]
    if query.select then
      value = query.select(scope)
    end
    selected[#selected + 1] = value ~= nil and { value = value, place = scope.place } or nil
  end
  return selected
end

-- The values of such a list, each once if the query is DISTINCT.
function rows.values(query, selected)
  local list, seen = values.array(), {}
  for _, row in ipairs(selected) do
    local identity = query.distinct and values.identity(row.value) or row
    if not seen[identity] then
      list[#list + 1], seen[identity] = row.value, true
    end
  end
  return list
end

-- The whole answer.
function rows.all(query, entries)
  local list, offset = rows.values(query, rows.select(query, entries)), query.offset or 0
  local last = math.min(#list, offset + (query.top or query.limit or #list))
  return table.move(list, offset + 1, last, 1, values.array())
end

return rows
