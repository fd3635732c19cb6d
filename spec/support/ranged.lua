-- The gateway's container "db/items" over several ranges, for the specs of queries.
local assert = require("luassert")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local ranged = {}

local function place(more)
  return fixtures.merge({ database = "db", container = "items" }, more)
end

-- See the gateway's `repartition`.
function ranged.change(gateway, how)
  return gateway:call("repartition", place(how))
end

-- By way of our own JSON, which has nulls and empty objects.
function ranged.put(gateway, items)
  local text = assert(tributary.json.encode(place({ items = items })))
  gateway:call("put", (require("dkjson").decode(text, 1, require("dkjson").null)))
end

function ranged.container(gateway, count, items, options)
  local container, client = fixtures.container(gateway, options)
  ranged.change(gateway, { count = count })
  ranged.put(gateway, items)
  return container, client
end

-- Items "1" to `count`, over 37 tenants. `n` is the id's number, and `level` has many ties.
function ranged.numbered(count)
  local items = {}
  for n = 1, count do
    items[n] = { id = tostring(n), tenant = "t" .. n % 37, n = n, level = n % 3 }
  end
  return items
end

function ranged.sequence(first, last, step)
  local numbers = {}
  for number = first, last, step or 1 do
    numbers[#numbers + 1] = number
  end
  return numbers
end

function ranged.sorted(list)
  table.sort(list)
  return list
end

function ranged.across(options)
  return fixtures.merge({ cross_partition = true }, options)
end

-- Every row, with a new cursor for each page. `between(pages)` runs after each but the last.
function ranged.by_pages(items, sql, options, between)
  local rows, continuation, pages = {}, nil, 0
  repeat
    local page
    page, continuation =
      assert(items:query(sql, fixtures.merge({ continuation = continuation }, options)):page())
    assert.is_true(#page <= options.page_size)
    assert.matches("^[%w_-]*$", continuation or "")
    for _, row in ipairs(page) do
      rows[#rows + 1] = row
    end
    pages = pages + 1
    assert.is_true(pages < 1000, "it does not end")
    if continuation and between then
      between(pages)
    end
  until not continuation
  return rows
end

-- The requests that went to a range since the gateway was last asked.
function ranged.requests(gateway)
  local chosen = {}
  for _, request in ipairs(gateway:requests("POST")) do
    chosen[#chosen + 1] = request.headers["x-ms-documentdb-partitionkeyrangeid"] and request or nil
  end
  return chosen
end

-- The `n` of each item until the feed has caught up, and its continuation then.
function ranged.drain(feed)
  local numbers = {}
  while true do
    local page, continuation = assert(feed:page())
    if not page[1] then
      return numbers, continuation
    end
    for _, item in ipairs(page) do
      numbers[#numbers + 1] = item.n
    end
  end
end

-- The requests for a feed's pages since the gateway was last asked.
function ranged.feed_requests(gateway)
  local chosen = {}
  for _, request in ipairs(gateway:requests("GET")) do
    chosen[#chosen + 1] = request.path:find("/docs$") and request or nil
  end
  return chosen
end

return ranged
