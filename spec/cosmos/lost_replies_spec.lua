local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local INCREMENT = { tributary.patch.increment("/count", 1) }

describe("a write whose reply is lost #drivers", function()
  local gateway = fixtures.gateway()
  local items

  before_each(function()
    items = fixtures.container(gateway)
    gateway:put("db", "items", { id = "a", tenant = "t", count = 0 })
  end)

  local function count()
    return gateway:items("db", "items")[1].count
  end

  it("is not resent if it is a patch, on a fresh or a reused connection", function()
    gateway:script({ method = "PATCH", drop = "after", times = 2 })
    expect.failure(
      "outcome_unknown",
      "may have been applied",
      items:patch_item("a", "t", INCREMENT)
    )
    assert(items:read_item("a", "t"))
    expect.failure(
      "outcome_unknown",
      "may have been applied",
      items:patch_item("a", "t", INCREMENT)
    )
    local requests = gateway:requests()
    assert.same({ 3, 2, requests[2].connection }, { #requests, count(), requests[3].connection })
  end)

  it("is not resent if it is a patch that got any other non-verdict", function()
    local html = "<html>Bad gateway</html>"
    for _, rule in ipairs({
      { status = 408 },
      { status = 410 },
      { status = 500 },
      { status = 503 },
      { status = 502, body = html },
      { status = 200, body = html },
      { cut = true },
    }) do
      gateway:script(rule)
      expect.failure("outcome_unknown", "", items:patch_item("a", "t", INCREMENT))
      assert.equal(1, #gateway:requests())
    end
  end)

  it("is resent if it is a patch that was surely refused", function()
    gateway:script({ status = 429 }, { status = 449 })
    assert.equal(1, items:patch_item("a", "t", INCREMENT).count)
  end)

  it("is outcome_unknown, not conflict, when a resent create meets itself", function()
    gateway:script({ drop = "after" })
    assert.equal(
      409,
      expect.failure(
        "outcome_unknown",
        "conflict",
        items:create_item({ id = "b", tenant = "t" }, "t")
      ).status
    )
  end)

  it("is outcome_unknown when a resent delete finds nothing", function()
    gateway:script({ drop = "after" })
    expect.failure("outcome_unknown", "", items:delete_item("a", "t"))
  end)

  it("does not run an update's callback again", function()
    local calls = 0
    gateway:script({ method = "PUT", drop = "after" })
    expect.failure(
      "outcome_unknown",
      "precondition_failed",
      items:update_item("a", "t", function(item)
        calls, item.count = calls + 1, item.count + 1
        return item
      end)
    )
    assert.same({ 1, 1 }, { calls, count() })
  end)

  it("is not resent if it is the create of an update, or of a record without an etag", function()
    gateway:script({ method = "POST", drop = "after" })
    expect.failure(
      "outcome_unknown",
      "",
      items:update_item("reward", "t", function()
        return { tenant = "t" }
      end)
    )
    assert.equal(1, #gateway:requests("POST"))

    local host = fixtures.cosmos_host(gateway.connection_string, {
      compose = function(runtime)
        runtime:add_snapshot_type({ name = "A.B.C.V1", brook_name = "B", history = false })
      end,
    })
    local states = host:start() and host:states("A.B.C.V1")
    gateway:requests()
    gateway:script({ method = "POST", drop = "after", times = 2 })
    expect.failure("outcome_unknown", "", states:save({ entity_id = "a", state = 1 }))
    expect.failure("outcome_unknown", "", states:update("b", tostring))
    assert.equal(2, #gateway:requests("POST"))
  end)

  it("is not resent with resend = false, on the call or on the client", function()
    local store = fixtures.store_of(fixtures.cosmos_host(gateway.connection_string))
    local never = fixtures.container(gateway, { resend = false })
    local key, item, once = fixtures.stream():at(1), { id = "a", tenant = "t" }, { resend = false }
    assert(store:write(key, { data = "" }))
    gateway:requests()
    gateway:script({ drop = "after", times = 6 })
    expect.failure("outcome_unknown", "", store:write(key, { data = "" }, once))
    expect.failure("outcome_unknown", "", store:delete(key, once))
    expect.failure("outcome_unknown", "", items:upsert_item(item, "t", once))
    expect.failure("outcome_unknown", "", items:delete_item("a", "t", once))
    expect.failure("outcome_unknown", "", never:create_item(item, "t"))
    assert.equal(5, #gateway:requests())
    assert(never:upsert_item(item, "t", { resend = true }))
  end)

  it("succeeds when its resend does", function()
    gateway:script({ drop = "before" })
    assert(items:create_item({ id = "b", tenant = "t" }, "t"))
    gateway:script({ drop = "after" })
    assert(items:upsert_item({ id = "a", tenant = "t", count = 9 }, "t"))
    assert.equal(4, #gateway:requests())
  end)

  it("is outcome_unknown however the resends end", function()
    for _, status in ipairs({ 400, 401, 403, 404, 413, 429 }) do
      gateway:script({ drop = "before" }, { status = status, times = status == 429 and 10 or 1 })
      expect.failure(
        "outcome_unknown",
        tostring(status),
        items:upsert_item({ id = "a", tenant = "t" }, "t")
      )
    end
  end)

  it("is outcome_unknown at a timeout or a cancel, where a read is just that", function()
    gateway:script({ delay = 5, times = 4 })
    expect.failure("timeout", "", items:read_item("a", "t", { timeout = 0.1 }))
    expect.failure(
      "outcome_unknown",
      "timeout",
      items:patch_item("a", "t", INCREMENT, { timeout = 0.3 })
    )
    local cancel = tributary.cancellation()
    fixtures.together(function()
      expect.failure("cancelled", "", items:read_item("a", "t", { cancel = cancel }))
    end, function()
      expect.failure(
        "outcome_unknown",
        "cancelled",
        items:patch_item("a", "t", INCREMENT, { cancel = cancel })
      )
    end, function()
      while gateway:most_open() < 4 do
        tributary.sleep(0.01)
      end
      cancel:cancel()
    end)
  end)

  it("is a plain failure when nothing could be sent", function()
    local closed = fixtures.closed_endpoint()
    local nowhere =
      tributary.cosmos_client(gateway.connection_string_for(closed), fixtures.client_options())
    local failure = expect.failure(
      "unavailable",
      closed,
      nowhere:container("db", "items"):patch_item("a", "t", INCREMENT)
    )
    assert.equal(9, failure.attempts)
  end)

  it("leaves a counter between the successes, and those plus the unknowns", function()
    gateway:chaos({ seed = 4, rate = 0.3, rules = { { drop = "before" }, { drop = "after" } } })
    local successes, unknowns = 0, 0
    for round = 1, 300 do
      local item, _, failure
      if round % 2 == 0 then
        item, _, failure = items:patch_item("a", "t", INCREMENT)
      else
        item, _, failure = items:update_item("a", "t", function(current)
          return fixtures.merge(current, { count = current.count + 1 })
        end)
      end
      successes = successes + (item and 1 or 0)
      unknowns = unknowns + (failure and failure.code == "outcome_unknown" and 1 or 0)
      assert.is_true(successes <= count() and count() <= successes + unknowns)
    end
    assert.is_true(successes < count() and count() < successes + unknowns)
  end)
end)

describe("a payload that is encoded as it is sent #drivers", function()
  local servers = hosts.servers("Cosmos")

  it("arrives whole after a cut connection, though its caller has let go of it", function()
    local store = fixtures.store_of(select(2, servers.open()))
    local key = fixtures.stream():at(1)
    for _, size in ipairs({ 46 * 1024, 46 * 1024 + 1, 96 * 1024 + 2, 1500 * 1024 }) do
      local function payload()
        return ("\255%d\0"):format(size):rep(size):sub(1, size)
      end
      local envelope = { data = payload() }
      servers.gateway:script({ drop = "before" }, { status = 429 })
      assert(tributary.all({
        function()
          return store:write(key, envelope)
        end,
        function()
          envelope.data = nil
          collectgarbage()
        end,
      }))
      assert.is_true(store:read(key).data == payload())
    end
  end)
end)
