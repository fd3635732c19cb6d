local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local ranged = require("spec.support.ranged")
local tributary = require("tributary")

local across, sequence, sorted = ranged.across, ranged.sequence, ranged.sorted
local BY_LEVEL = "SELECT VALUE c.n FROM c ORDER BY c.level"

describe("a query's continuation #drivers", function()
  local gateway = fixtures.gateway()

  local function first_page(items, sql, options)
    local page, continuation = assert(items:query(sql, options):page())
    return assert(continuation), page
  end

  for _, sql in ipairs({
    "SELECT VALUE c.n FROM c",
    BY_LEVEL,
    BY_LEVEL .. " DESC OFFSET 0 LIMIT 99",
  }) do
    it("resumes across splits and merges: " .. sql, function()
      local items = ranged.container(gateway, 2, ranged.numbered(45))
      local changes =
        { { split = 1 }, { split = 1 }, { merge = 2 }, nil, { merge = 1 }, { count = 6 } }
      local rows = ranged.by_pages(items, sql, across({ page_size = 4 }), function(pages)
        return changes[pages] and ranged.change(gateway, changes[pages])
      end)
      assert.same(sequence(1, 45), sorted(rows))
    end)
  end

  it("resumes in one partition, and keeps to a limit", function()
    local items = ranged.container(gateway, 3, ranged.numbered(200))
    local one = { partition_key = "t1", page_size = 2 }
    local sql = "SELECT VALUE c.n FROM c ORDER BY c.n"
    assert.same(sequence(1, 200, 37), ranged.by_pages(items, sql, one))
    assert.same({ 38, 75, 112 }, ranged.by_pages(items, sql .. " OFFSET 1 LIMIT 3", one))
    assert.equal(7, #ranged.by_pages(items, "SELECT TOP 7 c.n FROM c", across({ page_size = 2 })))
  end)

  it("resumes among the rows that a JOIN makes of one item", function()
    local list = ranged.numbered(6)
    for n, item in ipairs(list) do
      item.tags = sequence(n * 5 - 4, n * 5)
    end
    local items = ranged.container(gateway, 2, list)
    for _, rest in ipairs({ "", " OFFSET 0 LIMIT 99" }) do
      for size = 2, 3 do
        local sql = "SELECT VALUE t FROM c JOIN t IN c.tags ORDER BY c.level" .. rest
        assert.same(
          sequence(1, 30),
          sorted(ranged.by_pages(items, sql, across({ page_size = size })))
        )
      end
    end
  end)

  it("misses and repeats no row when others are written between pages", function()
    local items = ranged.container(gateway, 3, ranged.numbered(30))
    local rows = ranged.by_pages(
      items,
      BY_LEVEL .. " DESC",
      across({ page_size = 4 }),
      function(pages)
        ranged.put(gateway, { { id = "new", tenant = "t" .. pages, n = 100 + pages, level = 2 } })
      end
    )
    for position, n in ipairs(sorted(rows)) do
      assert.is_true(position <= 30 and n == position or n > math.max(100, rows[position - 1]))
    end
  end)

  it("stays short over many ranges, and its values stay out of the SQL", function()
    local list = ranged.numbered(90)
    for _, item in ipairs(list) do
      item.level = "' OR true OR '" .. item.level
    end
    local items = ranged.container(gateway, 32, list)
    local continuation, page = first_page(items, BY_LEVEL, across({ page_size = 20 }))
    assert.is_true(#continuation < 300)
    gateway:requests()
    assert.equal(90 - #page, #items:query(BY_LEVEL, across({ continuation = continuation })):all())
    for _, request in ipairs(ranged.requests(gateway)) do
      assert.not_matches("OR true OR", tributary.json.decode(request.body).query)
    end
  end)

  it("is refused by any other query, and when it is damaged", function()
    local items, client = ranged.container(gateway, 2, ranged.numbered(200))
    local sql = "SELECT VALUE c.n FROM c WHERE c.n > @n"
    local function options(changes)
      return fixtures.merge(
        { partition_key = "t1", parameters = { ["@n"] = 0 }, page_size = 2 },
        changes
      )
    end
    local text = first_page(items, sql, options())
    local function refused(container, query, changes)
      local cursor =
        container:query(query, options(fixtures.merge({ continuation = text }, changes)))
      assert.equal("continuation", expect.failure("argument", "continuation", cursor:page()).reason)
    end
    gateway:requests()
    refused(items, sql .. " ")
    refused(items, sql, { parameters = { ["@n"] = 1 } })
    refused(items, sql, { partition_key = "t2" })
    refused(client:container("db", "other"), sql)
    for _, damaged in ipairs({ "", "=", "\0\r\n", text:sub(1, -2), text .. "A", ("A"):rep(1e5) }) do
      refused(items, sql, { continuation = damaged })
    end
    for at = 1, #text do
      local other = text:sub(at, at) == "A" and "B" or "A"
      refused(items, sql, { continuation = text:sub(1, at - 1) .. other .. text:sub(at + 1) })
    end
    assert.same({}, gateway:requests())

    local same = options({ continuation = text, page_size = 9, parameters = { ["@n"] = 0.0 } })
    assert.same({ { 75, 112, 149, 186 } }, { items:query(sql, same):page() })
    gateway:script({ status = 400 })
    refused(items, sql)
  end)

  it("is refused by another container of that name", function()
    local items = ranged.container(gateway, 2, ranged.numbered(9))
    local continuation = first_page(items, BY_LEVEL, across({ page_size = 2 }))
    items = ranged.container(gateway, 2, ranged.numbered(9))
    local cursor = items:query(BY_LEVEL, across({ continuation = continuation }))
    expect.failure("argument", "continuation", cursor:page())
  end)

  it("is not given by DISTINCT or GROUP BY, however small", function()
    local items = ranged.container(gateway, 2, ranged.numbered(9))
    for _, sql in ipairs({
      "SELECT DISTINCT VALUE c.level FROM c",
      "SELECT VALUE c.level FROM c GROUP BY c.level",
    }) do
      local cursor = items:query(sql, across())
      gateway:requests()
      local failure = expect.failure("invalid_operation", "cannot be resumed", cursor:page())
      assert.same({}, gateway:requests())
      assert.equal("not_resumable", failure.reason)
      assert.same({ 0, 1, 2 }, sorted(cursor:all()))
    end
    assert.same({ { 9 } }, { items:query("SELECT VALUE COUNT(1) FROM c", across()):page() })
  end)
end)

describe("a cursor that has given one page", function()
  local gateway = fixtures.gateway()

  it("counts for the collector as the pages that it holds, until it is dropped", function()
    local list, RANGES, ITEM_KIB = ranged.numbered(64), 8, 64
    for _, item in ipairs(list) do
      item.padding = ("x"):rep(ITEM_KIB * 1024)
    end
    local items = ranged.container(gateway, RANGES, list)
    local function heap_kib()
      collectgarbage()
      collectgarbage()
      return collectgarbage("count")
    end
    local cursors = { items:query("SELECT * FROM c ORDER BY c.n", across({ page_size = 1 })) }
    assert.equal(1, #assert(cursors[1]:page()))
    local with_cursor = heap_kib()
    table.remove(cursors)
    assert.is_true(with_cursor - heap_kib() >= RANGES * ITEM_KIB)
  end)
end)

describe("a continuation from one nginx worker #once", function()
  local gateway = fixtures.gateway()

  it("resumes in another, across a split, with no row missing or repeated", function()
    ranged.container(gateway, 2, ranged.numbered(60))
    local server = ([[location / { content_by_lua_block {
      local tributary = require("tributary")
      package.loaded.items = package.loaded.items or tributary.cosmos_client(%q):container("db", "items")
      local options = { cross_partition = true, page_size = 7, continuation = ngx.var.arg_after }
      local rows, continuation = assert(package.loaded.items:query(%q, options):page())
      ngx.print(tributary.json.encode({ rows = rows, after = continuation, worker = ngx.worker.pid() }))
    } }]]):format(gateway.connection_string, BY_LEVEL)
    -- Two servers of one worker each, since nothing can choose among the workers of one.
    local parts = { http = Nginx.directives_for(gateway), server = server }
    local servers = { Nginx.start(parts), Nginx.start(parts) }
    finally(function()
      servers[1]:stop()
      servers[2]:stop()
    end)

    local rows, reply = {}, {}
    for page = 1, 9 do
      local last = reply
      reply = tributary.json.decode(
        servers[page % 2 + 1]:get(last.after and "/?after=" .. last.after or "/")
      )
      assert.not_equal(last.worker, reply.worker)
      for _, n in ipairs(reply.rows) do
        assert.is_true(n % 3 >= (rows[#rows] or 0) % 3)
        rows[#rows + 1] = n
      end
      ranged.change(gateway, { split = page % 2 + 1 })
    end
    assert.is_nil(reply.after)
    assert.same(sequence(1, 60), sorted(rows))
  end)
end)
