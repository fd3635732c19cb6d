-- Items and queries from a seed. Each query comes with its answer, worked out with table.sort.
local assert = require("luassert")
local json = require("tributary").json

local random_queries = {}

local GUILDS = { "red", "blue", "Red", "grün", "a/b" }

function random_queries.items(random, count)
  local items = {}
  for n = 1, count do
    items[n] = {
      id = tostring(n),
      tenant = "t" .. random(40),
      n = n,
      level = random(3),
      guild = GUILDS[random(#GUILDS)],
      indexed = { score = random(40) / 4 - 2 },
      bonus = random(2) == 1 and random(9) or nil,
    }
  end
  return items
end

local function field(path)
  return {
    text = "c." .. path,
    of = function(item)
      for name in path:gmatch("%w+") do
        item = item[name]
      end
      return item
    end,
  }
end

local N, LEVEL, GUILD, SCORE = field("n"), field("level"), field("guild"), field("indexed.score")

local FILTERS = {
  [""] = function()
    return true
  end,
  [" WHERE c.indexed.score >= @least"] = function(item, least)
    return item.indexed.score >= least
  end,
  [" WHERE IS_DEFINED(c.bonus) AND c.n > @least"] = function(item, least)
    return item.bonus and item.n > least
  end,
  [" WHERE c.guild = 'red' OR NOT IS_NUMBER(c.bonus)"] = function(item)
    return item.guild == "red" or not item.bonus
  end,
}

local function map(list, fn)
  local mapped = {}
  for position, element in ipairs(list) do
    mapped[position] = fn(element)
  end
  return mapped
end

local function sum(list)
  local total = 0
  for _, value in ipairs(list) do
    total = total + value
  end
  return total
end

local AGGREGATES = {
  COUNT = function(list)
    return #list
  end,
  SUM = sum,
  AVG = function(list)
    return sum(list) / #list
  end,
  MIN = function(list)
    table.sort(list)
    return list[1]
  end,
  MAX = function(list)
    table.sort(list)
    return list[#list]
  end,
}

local function pick_key(random, options)
  local keys = {}
  for key in pairs(options) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys[random(#keys)]
end

local function pick_field(random)
  return ({ LEVEL, GUILD, SCORE })[random(3)]
end

local function groups_of(items, by)
  local groups, found = {}, {}
  for _, item in ipairs(items) do
    local key = by.of(item)
    if not found[key] then
      found[key] = { key = key }
      groups[#groups + 1] = found[key]
    end
    table.insert(found[key], item)
  end
  return groups
end

-- Each kind gives what stands before FROM and after WHERE, and the answer: `rows`; whether they are
-- `in_order`; and the `key` of a row, where rows with equal keys may stand for each other.
local kinds = {}

function kinds.plain(_, items)
  return "VALUE c.n", "", { rows = map(items, N.of), can_resume = true }
end

function kinds.sorted(random, items)
  local columns = { pick_field(random), ({ N, SCORE })[random(4)] }
  columns[2] = columns[2] ~= columns[1] and columns[2] or nil
  local falling = {}
  local order = map(columns, function(column)
    falling[column] = random(2) == 1
    return column.text .. (falling[column] and " DESC" or "")
  end)
  table.sort(items, function(a, b)
    for _, column in ipairs(columns) do
      if column.of(a) ~= column.of(b) then
        return (column.of(a) > column.of(b)) == falling[column]
      end
    end
  end)
  local function key(row)
    return map(columns, function(column)
      return column.of(row)
    end)
  end
  local rows = map(items, function(item)
    return { n = item.n, level = item.level, guild = item.guild, indexed = item.indexed }
  end)
  return "c.n, c.level, c.guild, c.indexed",
    " ORDER BY " .. table.concat(order, ", "),
    { rows = rows, in_order = true, key = key, can_resume = true, can_limit = true }
end

function kinds.distinct(random, items)
  local by, in_order = pick_field(random), random(2) == 1
  local rows = map(groups_of(items, by), function(group)
    return group.key
  end)
  table.sort(rows)
  return "DISTINCT VALUE " .. by.text,
    in_order and " ORDER BY " .. by.text or "",
    { rows = rows, in_order = in_order, can_limit = in_order }
end

function kinds.aggregate(random, items)
  local name = pick_key(random, AGGREGATES)
  local value, call = AGGREGATES[name](map(items, SCORE.of)), name .. "(c.indexed.score)"
  if random(2) == 1 then
    return "VALUE " .. call, "", { rows = { value } }
  end
  return call .. " AS value_of, COUNT(1)", "", { rows = { { value_of = value, ["$1"] = #items } } }
end

function kinds.grouped(random, items)
  local name, by, is_value = pick_key(random, AGGREGATES), pick_field(random), random(3) == 1
  local rows = map(groups_of(items, by), function(group)
    local value = AGGREGATES[name](map(group, N.of))
    return is_value and value or { key = group.key, total = value }
  end)
  return (is_value and "VALUE %s(c.n)" or "%s(c.n) AS total, %s AS key"):format(name, by.text),
    " GROUP BY " .. by.text,
    { rows = rows }
end

kinds.sorted_again, kinds.sorted_once_more = kinds.sorted, kinds.sorted

-- Gives the kind's answer, with `sql`, `parameters`, `page_size`, and the `first` and `last` row.
function random_queries.query(random, items)
  local where, least, matching = pick_key(random, FILTERS), random(5), {}
  for _, item in ipairs(items) do
    matching[#matching + 1] = FILTERS[where](item, least) and item or nil
  end
  local selection, rest, query = kinds[pick_key(random, kinds)](random, matching)
  local form, offset, limit = query.can_limit and random(3), 0, #query.rows
  if form == 1 and query.key then
    limit = random(25)
    selection = ("TOP %d %s"):format(limit, selection)
  elseif form == 2 then
    offset, limit = random(20) - 1, random(25)
    rest = ("%s OFFSET %d LIMIT %d"):format(rest, offset, limit)
  end
  query.sql = ("SELECT %s FROM c%s%s"):format(selection, where, rest)
  query.parameters, query.page_size = { ["@least"] = least }, ({ 3, 7, 100 })[random(3)]
  query.first, query.last = offset + 1, math.min(offset + limit, #query.rows)
  return query
end

-- Whole numbers read alike, whether they are integers or floats.
local function text_of(value)
  return (json.encode({ value }):gsub("(%d)%.0(%D)", "%1%2"))
end

-- The rows are the query's, none more often than it should be, and their keys are in its order.
function random_queries.check(query, rows, who)
  local left, context = {}, who .. ": " .. query.sql
  for _, row in ipairs(query.rows) do
    left[text_of(row)] = (left[text_of(row)] or 0) + 1
  end
  assert.equal(math.max(query.last - query.first + 1, 0), #rows, context)
  for position, row in ipairs(rows) do
    left[text_of(row)] = (left[text_of(row)] or 0) - 1
    assert(left[text_of(row)] >= 0, context .. " has an extra " .. text_of(row))
    local key = query.in_order and (query.key or text_of)
    if key then
      assert.same(key(query.rows[query.first + position - 1]), key(row), context)
    end
  end
end

return random_queries
