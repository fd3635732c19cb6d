-- What the library assumes about the wire. Each probe raises if the account differs, and returns a
-- reason if this account cannot show it. It gets a client, a container, and a partition key of its own.
local target = require("spec.account.target")
local tributary = require("tributary")

local batch, patch = tributary.batch, tributary.patch
local DOCS = target.path .. "/colls/probes/docs"

local probes = {}

local function probe(name, assumption, run)
  probes[#probes + 1] = { name = name, assumption = assumption, run = run }
end

local function same(expected, found, what)
  if expected ~= found then
    error(("%s is %s, not %s"):format(what, tostring(found), tostring(expected)), 0)
  end
end

-- `expected` is a code, with a reason after a '/' if that matters.
local function refused(expected, _, message, failure)
  local found = failure and failure.code .. "/" .. (failure.reason or "") or ""
  if found:sub(1, #expected) ~= expected then
    error(("expected %s, but got %s"):format(expected, message or "no failure"), 0)
  end
  return failure
end

local function create(items, pk, id, fields)
  local item = fields or {}
  item.id, item.pk = id, pk
  return assert(items:create_item(item, pk))
end

local function read(items, pk, id, options)
  local item, message = items:read_item(id, pk, options)
  assert(not message, message)
  return item
end

local function container_of(client, message)
  return assert(client, message):container(target.database, "probes")
end

probe("signature", "ids and keys outside ASCII are signed and found", function(_, items)
  local pk, id = 'é😀 "\\', "é 1,=.:~+-@()!"
  create(items, pk, id)
  same(id, (read(items, pk, id) or {}).id, "the id that is read")
end)

probe("wrong_key", "a wrong key is 401", function()
  local stranger = assert(target.client(nil, "AccountKey=" .. ("A"):rep(86) .. "=="))
  refused("unauthorized", stranger:request("GET", target.path))
end)

probe("resource_token", "a permission's token reads an item", function(client, items, pk)
  create(items, pk, "a")
  assert(client:request("POST", target.path .. "/users", { body = { id = "reader" } }))
  local permission = assert(client:request("POST", target.path .. "/users/reader/permissions", {
    body = { id = "p", permissionMode = "Read", resource = target.path:sub(2) .. "/colls/probes" },
  }))
  local reader = container_of(target.keyless_client({ resource_token = permission.body._token }))
  assert(read(reader, pk, "a", { session_token = items:session_token() }), "the item is absent")
end)

probe("container", "a new container has hash version 2", function(_, items)
  same(2, assert(items:read_properties()).partitionKey.version, "the version")
end)

probe("absence", "a missing item and a missing container differ", function(client, items, pk)
  same(nil, read(items, pk, "a"), "an item that was never made")
  refused("not_found/container", client:container(target.database, "none"):read_item("a", pk))
end)

probe("etags", "a taken id is 409, and a stale etag 412", function(_, items, pk)
  local stale = create(items, pk, "a")
  refused("conflict/exists", items:create_item({ id = "a", pk = pk }, pk))
  assert(items:replace_item({ id = "a", pk = pk, _etag = stale._etag }, pk))
  refused("precondition_failed", items:replace_item(stale, pk))
  refused("precondition_failed", items:delete_item("a", pk, { if_match = stale._etag }))
end)

probe("not_modified", "a read under the current etag is 304", function(client, items, pk)
  local current = create(items, pk, "a")
  local headers =
    { ["If-None-Match"] = current._etag, ["x-ms-session-token"] = items:session_token() }
  local reply =
    assert(client:request("GET", DOCS .. "/a", { partition_key = pk, headers = headers }))
  same(304, reply.status, "the status of an unchanged read")
end)

probe("minimal_reply", "Prefer: return=minimal leaves an etag and no body", function(client, _, pk)
  local reply = assert(client:request("POST", DOCS, {
    body = { id = "a", pk = pk },
    partition_key = pk,
    headers = { Prefer = "return=minimal" },
  }))
  assert(reply.headers.etag, "there is no etag")
  assert(reply.body == nil, "there is a body")
end)

probe("patch_condition", "a patch obeys its condition, as it is written", function(_, items, pk)
  create(items, pk, "a", { state = "It's Open", n = 1 })
  local function add_if(state)
    return items:patch_item("a", pk, { patch.increment("/n", 1) }, {
      filter_predicate = "FROM c WHERE c.state = @state",
      parameters = { ["@state"] = state },
    })
  end
  same(2, assert(add_if("It's Open")).n, "the sum")
  refused("precondition_failed", add_if("it's open"))
end)

probe("must_exist", "a patch can require its paths", function(_, items, pk)
  create(items, pk, "a", { gold = 1 })
  local function add(path)
    return items:patch_item("a", pk, { patch.increment(path, 1) }, { must_exist = true })
  end
  same(2, assert(add("/gold")).gold, "the sum")
  local _, _, failure = add("/silver")
  same(nil, read(items, pk, "a").silver, "a path that was absent")
  same(412, failure and failure.status, "the status")
end)

probe(
  "batch_rollback",
  "a failed batch names its cause, and changes nothing",
  function(_, items, pk)
    create(items, pk, "a")
    local operations = { batch.create({ id = "b", pk = pk }), batch.create({ id = "a", pk = pk }) }
    local failure = refused("conflict", items:execute_batch(pk, operations))
    same(2, failure.position, "the position of the cause")
    assert(not read(items, pk, "b"), "the operation before the cause was kept")
  end
)

probe(
  "bulk",
  "a batch for a range takes many keys, and goes on after a failure",
  function(client, items, pk)
    local function creating(id, key)
      return { key, batch.create({ id = id, pk = key }) }
    end
    assert(items:bulk({ creating("taken", pk) })) -- the client now knows the ranges
    local source, before = { creating("taken", pk) }, client:stats()
    for n = 2, 20 do
      source[n] = creating("a", pk .. n)
    end
    local result = assert(items:bulk(source))
    local after = client:stats()
    same(19, result.succeeded, "the count of those that succeeded")
    same(
      1,
      refused("conflict", nil, nil, result.failures[1]).position,
      "the position of the failure"
    )
    -- The library recovers from a refused batch, so only the count of its calls shows one.
    same(0, after.failures - before.failures, "the count of refused requests")
    assert(after.operations - before.operations < 20, "each operation took a request of its own")
    for n = 2, 20 do
      assert(read(items, pk .. n, "a"), "an item is not under its partition key")
    end
  end
)

probe(
  "paging",
  "ORDER BY in one partition needs no plan, and goes on across pages",
  function(_, items, pk)
    for n = 1, 5 do
      create(items, pk, "n" .. n, { n = n })
    end
    local found, sql = {}, "SELECT * FROM c WHERE c.pk = @pk ORDER BY c.n DESC"
    local options = { partition_key = pk, parameters = { ["@pk"] = pk }, page_size = 2 }
    for item in items:query(sql, options):each() do
      found[#found + 1] = item.n
    end
    same("54321", table.concat(found), "the order")
  end
)

probe("query_scope", "a partition key keeps a query to its items", function(_, items, pk)
  create(items, pk, "a")
  create(items, pk .. "-other", "b")
  same(1, #assert(items:query("SELECT * FROM c", { partition_key = pk }):all()), "the count")
end)

probe(
  "cross_partition",
  "a plan, and the ranges, serve a query across partitions",
  function(_, items, pk)
    for n = 1, 6 do
      create(items, pk .. n, "a", { probe = pk, n = n, half = n % 2 })
    end
    local function ask(selection, rest, continuation)
      return items:query(("SELECT %s FROM c WHERE c.probe = @probe %s"):format(selection, rest), {
        cross_partition = true,
        parameters = { ["@probe"] = pk },
        page_size = 2,
        continuation = continuation,
      })
    end
    for expected, query in pairs({
      ["543"] = { "VALUE c.n", "ORDER BY c.n DESC OFFSET 1 LIMIT 3" },
      ["3.5"] = { "VALUE AVG(c.n)", "" },
      ["6"] = { "VALUE MAX(c.n)", "" },
      ["33"] = { "VALUE COUNT(1)", "GROUP BY c.half" },
      ["01"] = { "DISTINCT VALUE c.half", "ORDER BY c.half" },
    }) do
      same(
        expected,
        table.concat(assert(ask(query[1], query[2]):all())),
        "the answer of " .. query[1]
      )
    end

    -- Each page ends among rows with equal values.
    local found, continuation = {}, nil
    repeat
      local page
      page, continuation = assert(ask("VALUE c.n", "ORDER BY c.half", continuation):page())
      found[#found + 1], found[#found + 2] = page[1], page[2]
    until not continuation or #found > 6
    table.sort(found)
    same("123456", table.concat(found), "what the pages have")
  end
)

probe("change_feed", "a feed starts now or at a time, and resumes", function(_, items, pk)
  local before = create(items, pk, "before")
  local feeds = { items:changes(), items:changes({ partition_key = pk }) }
  local written = create(items, pk, "after")
  local function drain(feed)
    local ids = {}
    local page, continuation
    repeat
      page, continuation = assert(feed:page())
      for _, item in ipairs(page) do
        ids[#ids + 1] = item.pk == pk and assert(item._lsn, "an item has no _lsn") and item.id
          or nil
      end
    until not page[1]
    return table.concat(ids, " "), continuation
  end
  local ids, continuation = drain(feeds[1])
  same(written.id, ids, "what changed in the container")
  same(written.id, (drain(feeds[2])), "what changed under the key")
  same("", (drain(items:changes({ continuation = continuation }))), "what follows that")
  same("before after", (drain(items:changes({ from = before._ts - 10 }))), "what follows a time")
end)

probe("session_token", "a write's token lets another client read it", function(_, items, pk)
  local before = items:session_token()
  create(items, pk, "a")
  local token = items:session_token()
  assert(token and token ~= before, "the write brought no newer token")
  assert(
    read(container_of(target.client()), pk, "a", { session_token = token }),
    "the item is absent"
  )
end)

probe("session_lag", "a replica behind the token is 404/1002", function(client, items, pk)
  local policy = assert(client:read_account()).userConsistencyPolicy
  if policy and policy.defaultConsistencyLevel ~= "Session" then
    return "the account's consistency is not Session"
  end
  create(items, pk, "a")
  local token = assert(items:session_token(), "the write brought no token")
  local ahead = token:gsub("#(%d+)%f[#,\0]", function(number)
    return "#" .. tonumber(number) + 1000
  end)
  local impatient = container_of(target.client({ retry = { max_retries = 0 } }))
  refused("unavailable/session", impatient:read_item("a", pk, { session_token = ahead }))
end)

-- Two probes share it, since each container is billed.
local function unusual_container(client)
  local body = {
    id = "unusual",
    partitionKey = { paths = { "/pk" }, kind = "Hash", version = 1 },
    uniqueKeyPolicy = { uniqueKeys = { { paths = { "/name" } } } },
  }
  if not client:request("GET", target.path .. "/colls/unusual") then
    assert(client:request("POST", target.path .. "/colls", { body = body }))
  end
  local items = client:container(target.database, "unusual")
  target.await(items)
  return items
end

probe("hash_v1", "keys that share 101 bytes share their ids under hash version 1", function(client)
  local items, start = unusual_container(client), ("x"):rep(120)
  create(items, start .. "1", "a", { name = "first" })
  refused(
    "conflict",
    items:create_item({ id = "a", pk = start .. "2", name = "second" }, start .. "2")
  )
end)

probe("unique_key", "a unique key's 409 is worded unlike a taken id's", function(client, _, pk)
  local items = unusual_container(client)
  create(items, pk, "a", { name = "taken" })
  refused("conflict/unique_key", items:create_item({ id = "b", pk = pk, name = "taken" }, pk))
  refused("conflict/exists", items:create_item({ id = "a", pk = pk, name = "free" }, pk))
end)

probe("offer", "an offer is signed with its id alone, in lower case", function(client, items)
  local reply = assert(client:request("POST", "/offers", {
    body = {
      query = "SELECT * FROM c WHERE c.offerResourceId = @rid",
      parameters = { { name = "@rid", value = assert(items:read_properties())._rid } },
    },
    headers = { ["Content-Type"] = "application/query+json", ["x-ms-documentdb-isquery"] = "true" },
  }))
  local offer = reply.body.Offers[1]
  if not offer then
    return "the container has no throughput of its own"
  end
  same(offer.id, assert(client:request("GET", "/offers/" .. offer._rid)).body.id, "the offer's id")
end)

local function locations(client)
  local account = assert(client:read_account())
  return account.writableLocations or {}, account.readableLocations or {}
end

local function client_at(location)
  local settings = "AccountEndpoint=" .. location.databaseAccountEndpoint
  return assert(target.client({ retry = { max_retries = 0 } }, settings))
end

probe("regions", "the account lists its regions, and each answers", function(client)
  local writable, readable = locations(client)
  assert(writable[1] and readable[1], "it lists none")
  for _, location in ipairs(readable) do
    assert(location.name, "a region has no name")
    assert(client_at(location):read_account())
  end
end)

probe("write_region", "a write to a read region is 403/3", function(client, _, pk)
  local writable, readable = locations(client)
  if #writable ~= 1 or #readable < 2 then
    return "the account has no region that only reads"
  end
  local reader = client_at(readable[readable[1].name == writable[1].name and 2 or 1])
  local options = { body = { id = "a", pk = pk }, partition_key = pk }
  same(3, refused("forbidden", reader:request("POST", DOCS, options)).substatus, "the substatus")
end)

-- It is last, since it uses up the container's throughput.
probe("throttling", "a 429 says how long to wait, and was not applied", function(_, items, pk)
  local hasty = assert(target.client({ retry = { max_throttle_retries = 0 } }))
  local writes, throttled, failure = {}, nil, nil
  for n = 1, 100 do
    writes[n] = function()
      local body = { id = "n" .. n, pk = pk, filler = ("x"):rep(50000) }
      local options = { body = body, partition_key = pk }
      local refusal = not failure and select(3, hasty:request("POST", DOCS, options))
      if refusal then
        throttled, failure = body.id, refusal
      end
      return true
    end
  end
  assert(tributary.all(writes, { concurrency = 25 }))
  if not failure then
    return "100 writes at once were not throttled"
  end
  refused("throttled", nil, failure.message, failure)
  assert(failure.retry_after, "there is no x-ms-retry-after-ms")
  create(items, pk, throttled)
end)

return probes
