-- What allocation_test.c runs: something of every part of the binding, with no network.
local open_core, open_sqlite = ...
local core, sqlite = open_core(), open_sqlite()

local function expect(expected, actual, message)
  assert(actual == expected, message or ("wrong result: " .. tostring(actual)))
end

local stream = assert(
  core.stream_key(
    "B",
    assert(core.storage_name("A", "B", "C")),
    "é",
    assert(core.reducers_hash({ "b", "a" }))
  )
)
local key, envelope =
  stream:at(7), { data = ("x"):rep(30000), data_content_type = "a/b", data_size_bytes = 1 }
expect(key, core.parse_snapshot_key(tostring(key)))

local text = '{"a":[1.5,null,1e999],"b":{"c":"\\n"}}'
expect(text, core.json.encode(assert(core.json.decode(text))))
expect("A:0", assert(core.parse_settings("\255\254" .. ('{"A":[1]}'):gsub(".", "%0\0")))[1])

local account = assert(core.account({
  connection_string = "AccountEndpoint=https://a.example;AccountKey=dG9wLXNlY3JldCEh",
  preferred_regions = { "West" },
}))
local container = assert(account:container("db", "c"))
assert(
  assert(core.account({ endpoint = "https://a.example" })):set_token("top-secret", os.time() + 60)
)

local ACCOUNT = '200\r\n\r\n{"writableLocations":[{"databaseAccountEndpoint":"https://w.example"}]}'

-- Each reply starts at its status.
local function send(request, ...)
  local replies = { ... }
  request.container = container
  local exchange = assert(core.exchange(account, request, { max_retries = 0 }, math.huge))
  while exchange:advance() ~= "finish" do
    if exchange:open() then
      local head = exchange:take_bytes()
      exchange:feed("HTTP/1.1 " .. (head:find("^GET / ") and ACCOUNT or table.remove(replies, 1)))
      exchange:feed(nil)
    end
  end
  local result, message = exchange:finish(request)
  assert(result ~= nil, message)
  return result
end

local MISSING, STORED = "404\r\n\r\n", '200\r\netag: "1"\r\nx-ms-session-token: 0:-1#5\r\n\r\n'
send(
  {
    kind = "ensure_snapshots",
    create = true,
  },
  MISSING,
  MISSING,
  "201\r\n\r\n{}",
  '201\r\n\r\n{"partitionKey":{"paths":["/snapshotPartitionKey"]}}'
)
expect('"1"', send({ kind = "upsert_snapshot", key = key, document = envelope }, STORED))
expect("0:-1#5", container:session_token(), "there was no memory to keep the token")
expect(
  "{}",
  send(
    { kind = "read_snapshot", key = key, session_token = "1:-1#2" },
    STORED .. ('{"id":"7","snapshotPartitionKey":"%s","data":"e30="}'):format(stream)
  ).data
)
expect(
  true,
  send({
    kind = "delete_snapshots",
    partition_key = "p",
    versions = { 1 },
    etags = { "e" },
  }, '200\r\n\r\n[{"statusCode":204}]')[1]
)
expect(
  1,
  send({
    kind = "patch_item",
    id = "a",
    partition_key = 5,
    operations = { { op = "set", path = "/a/0", value = { 1 } } },
    filter_predicate = "FROM c WHERE c.a = @a",
    parameters = { { name = "@a", value = "b" } },
    must_exist = true,
  }, STORED .. '{"a":1}').a
)

local function ranges_page(max)
  return ('200\r\netag: 1\r\n\r\n{"_rid":"r","PartitionKeyRanges":[%s,%s]}'):format(
    ('{"id":"1","minInclusive":"","maxExclusive":"%s","parents":["0"]}'):format(max),
    ('{"id":"2","minInclusive":"%s","maxExclusive":"FF"}'):format(max)
  )
end

local function page(rows, token)
  local header = token and "x-ms-continuation: " .. token .. "\r\n" or ""
  return ('200\r\n%s\r\n{"_rid":"r","Documents":[%s]}'):format(header, rows)
end

-- Gives the first rows, and the query. A reply of false is a range that has gone.
local function query(options, info, ...)
  local replies = { '200\r\n\r\n{"queryInfo":' .. info .. "}", ... }
  local running = assert(core.query(container, '{"query":"SELECT","parameters":[{}]}', options))
  while true do
    local action, detail = assert(running:advance())
    if action ~= "ask" then
      return detail, running
    end
    for number = 1, detail do
      local reply = table.remove(replies, 1)
      if reply then
        send({ kind = "query_step", engine = running, number = number }, reply)
      else
        assert(running:recover(number, 410, 1002))
      end
    end
  end
end

local SORTED = '{"orderBy":["Descending"],"orderByExpressions":["c.a"],'
  .. '"rewrittenQuery":"WHERE {documentdb-formattableorderbyquery-filter}"}'
local ROW = '{"_rid":"AAAAAAAAAAAAAAAAAAAAAA==","orderByItems":[{"item":"%s"}],"payload":%d}'
local first, sorted = query(
  { page_size = 1 },
  SORTED,
  ranges_page("20"),
  "304\r\n\r\n",
  page(ROW:format("a", 1)),
  false,
  ranges_page("20"),
  "304\r\n\r\n",
  page(ROW:format("b", 2), "more")
)
expect(2, first[1])
local resumed = { continuation = assert(sorted:continuation()) }
expect(1, query(resumed, SORTED, page(ROW:format("a", 1)), page(""))[1])

-- Gives the job, once it has finished.
local function feed(job, options, ...)
  local replies, running = { ... }, assert(core.feed(container, job, options))
  while true do
    local action, count = assert(running:advance())
    if action == "finish" then
      return running
    end
    for number = 1, count do
      send({ kind = "feed_step", engine = running, number = number }, table.remove(replies, 1))
    end
  end
end

local UNCHANGED = '304\r\netag: "1"\r\n\r\n'
local CHANGED = ('200\r\netag: "2"\r\n\r\n{"_rid":"r","Documents":[%s]}'):format(
  '{"id":"7","type":"snapshot","snapshotPartitionKey":"a|b|c|d","data":"e30=","_lsn":2}'
)
local pinned = assert(feed("pin", {}, UNCHANGED, UNCHANGED):position())
local clipped = { position = assert(core.clip_feed(container, pinned, "10", "30")) }
expect("{}", assert(feed("read", clipped, UNCHANGED, CHANGED):snapshots({}))[1].document.data)
expect(2, assert(feed("read", clipped, CHANGED, CHANGED):items())[2]._lsn)

send({ kind = "read_container" }, '200\r\n\r\n{"partitionKey":{"paths":["/a","/b","/c"]}}')
local GROUP = '{"groupByItems":[{"item":{"b":1,"a":"x"}}],"payload":{"m":{"item":"%s"}}}'
expect(
  "z",
  query(
    { partition_key = { "é", core.no_key } },
    '{"groupByExpressions":["c.a"],"groupByAliasToAggregateType":{"m":"Max"},"distinctType":"Unordered"}',
    page(GROUP:format("y") .. "," .. GROUP:format("z"))
  )[1].m
)

local jobs = {}
for position, id in ipairs({ "a", "b" }) do
  jobs[position] =
    { json = assert(core.bulk_encode({ "é", 1, true }, { type = "Create", id = id, body = {} })) }
end
send(
  { kind = "bulk", range = "1", jobs = jobs },
  '207\r\n\r\n[{"statusCode":201},{"statusCode":409}]'
)
expect("applied conflict", jobs[1].fate .. " " .. jobs[2].failure.code)

local database = sqlite.database(":memory:")
assert(database:open(1, true))
local etag = assert(database:write(1, key, envelope))
expect(envelope.data, assert(database:find(1, stream, 0)).data)
expect(tostring(stream), assert(database:list(1, "", -1)).stream)
expect(1, assert(database:delete(1, stream, { 7 }, etag)).removed)
