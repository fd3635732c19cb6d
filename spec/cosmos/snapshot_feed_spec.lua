-- What the store's feed and followers ask of the Cosmos repository.
local Call = require("tributary.driver.call")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local ranged = require("spec.support.ranged")

describe("the Cosmos repository's feed #drivers", function()
  local gateway, store, repository = fixtures.gateway(), nil, nil

  local function repartition(how)
    gateway:call("repartition", fixtures.merge({ database = "db", container = "saves" }, how))
  end

  local function write(first, last)
    for n = first, last do
      assert(store:write(fixtures.stream(tostring(n)):at(n), { data = "v" .. n }))
    end
  end

  -- The rows until it has caught up, and the position then.
  local function drain(position, filter, terms)
    local rows = {}
    repeat
      local page = assert(repository:read_feed(Call.begin(), position, filter or {}, terms or {}))
      for _, row in ipairs(page.rows) do
        rows[#rows + 1] = row
      end
      position = page.position
    until page.caught_up
    return rows, position
  end

  local function start(from)
    return assert(repository:start_feed(Call.begin(), from))
  end

  before_each(function()
    local host = fixtures.cosmos_host(
      gateway.connection_string,
      { snapshot = { database_id = "db", container_id = "saves" } }
    )
    store, repository = fixtures.store_of(host), host.services:get("snapshot_repository")
    repartition({ count = 2 })
  end)

  it("gives what read gives, with a sequence that rises", function()
    local key, position = fixtures.stream('é"/'):at(3), start("now")
    assert(store:write(key, { data = fixtures.every_byte(), data_content_type = "a/b" }))
    local rows, later = drain(position)
    assert.equal(1, #rows)
    assert.equal(key, rows[1].key)
    assert.same(store:read(key), rows[1].envelope)
    assert(store:write(key, { data = "again" }))
    assert.is_true(drain(later)[1].sequence > rows[1].sequence)
  end)

  it("passes over what the filter leaves out, and what is not a snapshot", function()
    write(1, 5)
    gateway:put("db", "saves", { id = "x", snapshotPartitionKey = "a|b|3|d", type = "note" })
    assert.equal(5, #drain(start("beginning")))
    local rows = drain(start("beginning"), { entity_id = "3", brook_name = "BANK.ACCOUNT" })
    assert.same({ "v3" }, { rows[1].envelope.data, rows[2] })
    assert.same({}, (drain(start("beginning"), { entity_id = "3", reducers_hash = "" })))
  end)

  it("fails on a damaged snapshot, or hands it to on_corrupt and goes on", function()
    local position, damage = start("now"), {}
    for _, document in ipairs({
      { id = "1", snapshotPartitionKey = "a|b|c|d", data = "!" },
      { id = "01", snapshotPartitionKey = "a|b|c|d", data = "" },
      { id = "1", snapshotPartitionKey = "no key", data = "" },
    }) do
      gateway:put("db", "saves", fixtures.merge(document, { type = "snapshot" }))
    end
    write(1, 2)
    expect.failure("corrupt", "damaged", repository:read_feed(Call.begin(), position, {}, {}))
    local rows = drain(position, {}, {
      on_corrupt = function(failure)
        damage[#damage + 1] = failure.code .. " " .. tostring(failure.key)
      end,
    })
    assert.equal(2, #rows)
    assert.same({ "corrupt a|c|1|b|d", "corrupt nil", "corrupt nil" }, ranged.sorted(damage))
    assert.equal(2, #drain(position, { brook_name = "BANK.ACCOUNT" }))
  end)

  it("fails on a reply that is not a page, even with on_corrupt", function()
    local position = start("beginning")
    for _, body in ipairs({ "{}", '{"Documents":[{"type":"snapshot",]}', '{"Documents":[1}' }) do
      gateway:script({ path = "/docs$", status = 200, headers = { etag = '"9"' }, body = body })
      local terms = { on_corrupt = error }
      expect.failure(
        "unavailable",
        "not a page",
        repository:read_feed(Call.begin(), position, {}, terms)
      )
    end
  end)

  it("lists the ranges from memory, until a read has met a split", function()
    local position = start("now")
    repartition({ split = 1, at = "08" })
    gateway:requests()
    local before = assert(repository:feed_spans(Call.begin()))
    assert.same({ { min = "", max = before[1].max }, { min = before[1].max, max = "FF" } }, before)
    assert.same({}, gateway:requests())
    drain(position)
    gateway:requests()
    assert.same(
      { { min = "", max = "08" }, { min = "08", max = before[1].max }, before[2] },
      repository:feed_spans(Call.begin())
    )
    assert.same({}, gateway:requests())
  end)

  it("clips a position into shares that have each row once, wherever the ranges end", function()
    write(1, 5)
    local position, versions = start("now"), {}
    write(6, 45)
    for _, span in ipairs({ { "", "10" }, { "10", "30" }, { "30", "FF" } }) do
      local share = assert(repository:clip_feed(position, { min = span[1], max = span[2] }))
      for _, row in ipairs((drain(share))) do
        versions[#versions + 1] = row.key.version
      end
    end
    assert.same(ranged.sequence(6, 45), ranged.sorted(versions))

    local low = assert(repository:clip_feed(position, { min = "", max = "10" }))
    expect.failure("argument", "none of", repository:clip_feed(low, { min = "10", max = "FF" }))
    expect.failure("argument", "damaged", repository:clip_feed("x", { min = "", max = "FF" }))
  end)

  it("estimates what is left, past empty pages", function()
    repartition({ merge = 1 })
    local position = start("now")
    assert.equal(0, repository:feed_lag(Call.begin(), position))
    write(1, 30)
    gateway:configure({ empty_pages = true })
    assert.equal(30, repository:feed_lag(Call.begin(), position))
    assert.equal(0, repository:feed_lag(Call.begin(), (select(2, drain(position)))))
  end)
end)
