local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local function refusal(status, substatus, fields)
  return fixtures.merge({ status = status, headers = { ["x-ms-substatus"] = substatus } }, fields)
end

describe("a request #drivers", function()
  local gateway = fixtures.gateway()
  local items, client

  local function open(options)
    items, client = fixtures.container(gateway, options)
    gateway:put("db", "items", { id = "a", tenant = "t", text = ("x"):rep(50) })
  end

  before_each(open)

  it("waits out a 429 for as long as it is told, and is then dated and signed afresh", function()
    gateway:script({ status = 429, headers = { ["x-ms-retry-after-ms"] = "1100.5" } })
    assert(items:read_item("a", "t"))
    local requests = gateway:requests()
    local first, second = requests[1], requests[2]
    assert.is_true(second.at - first.at >= 1.1)
    assert.not_equal(first.headers["x-ms-date"], second.headers["x-ms-date"])
    assert.not_equal(first.headers.authorization, second.headers.authorization)
  end)

  it("is throttled at once when the wait would pass its deadline", function()
    gateway:script({
      status = 429,
      headers = { ["x-ms-retry-after-ms"] = "60000", ["x-ms-substatus"] = 3200 },
    })
    local failure = expect.failure("throttled", "429/3200", items:read_item("a", "t"))
    assert.same({ 429, 3200, 60, 1.25, "5b1e0c52-0000-4000-8000-00000000a11d" }, {
      failure.status,
      failure.substatus,
      failure.retry_after,
      failure.request_charge,
      failure.activity_id,
    })
  end)

  it("is tried again after each passing fault", function()
    for _, rule in ipairs({
      refusal(408),
      refusal(410, 1002),
      refusal(449),
      refusal(500),
      refusal(503),
      refusal(404, 1002),
      { drop = "before" },
      { cut = true },
    }) do
      gateway:script(rule)
      assert.equal("a", assert(items:read_item("a", "t")).id)
      assert.equal(2, #gateway:requests())
    end
  end)

  it("is not tried again after a refusal", function()
    for status, code in pairs({
      [400] = "bad_request",
      [401] = "unauthorized",
      [403] = "forbidden",
      [409] = "conflict",
      [412] = "precondition_failed",
      [413] = "too_large",
    }) do
      gateway:script({ status = status, body = { message = "Why\r\nnot\27[2J" } })
      expect.failure(code, "Why  not [2J", items:upsert_item({ id = "a", tenant = "t" }, "t"))
      assert.equal(1, #gateway:requests())
    end
  end)

  it("keeps to the user's limits, and backs off", function()
    open({ retry = { max_retries = 3, max_throttle_retries = 1, base_delay = 0.04 } })
    gateway:script({ status = 503, times = 4 }, { status = 429, times = 2 })
    assert.equal(4, expect.failure("unavailable", "503", items:read_item("a", "t")).attempts)
    local requests = gateway:requests()
    assert.is_true(
      requests[2].at - requests[1].at >= 0.02 and requests[4].at - requests[3].at >= 0.08
    )
    assert.equal(2, expect.failure("throttled", "429", items:read_item("a", "t")).attempts)
  end)

  it("has one deadline for all of its attempts", function()
    gateway:script({ status = 503, delay = 0.2, times = 9 })
    assert.is_true(select(3, items:read_item("a", "t", { timeout = 0.5 })).attempts <= 3)
    expect.failure("timeout", "ran out of time", items:read_item("a", "t", { timeout = 0 }))
  end)

  it("points at this machine's clock when its date is refused", function()
    gateway:script({
      status = 403,
      body = { message = "The authorization token is not valid at the current time." },
    })
    expect.failure("forbidden", "this machine's clock", items:read_item("a", "t"))
  end)

  it("is dated in English in any locale", function()
    assert.equal("a", fixtures.in_turkish(items.read_item, items, "a", "t").id)
  end)

  it(
    "takes replies with a length, in chunks, without a body, and after an interim one, on one connection",
    function()
      gateway:script({ chunked = true })
      assert.equal(50, #items:read_item("a", "t").text)
      assert.equal(50, #items:read_item("a", "t").text)
      assert.equal(1, items:delete_item("a", "t"))
      gateway:script({
        raw = 'HTTP/1.1 103 Early\r\nx: 1\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n{"id":"b"}',
      })
      assert.equal("b", items:read_item("b", "t").id)
      local requests = gateway:requests()
      assert.same({ 4, requests[1].connection }, { #requests, requests[4].connection })
    end
  )

  -- The gateway sends no TLS close_notify, without which a newer libcurl takes this for a cut.
  it("takes a reply that ends with its connection", function()
    local plain = tributary.cosmos_client(gateway.connection_string_for(gateway.http))
    gateway:script({ raw = 'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"id":"b"}' })
    assert.equal("b", plain:read_account().id)
  end)

  it("never takes a late reply for the next one's", function()
    assert(items:read_item("a", "t")) -- or the rule would meet the client's read of the account
    gateway:script({ delay = 0.6, status = 200, body = '{"id":"late"}' })
    expect.failure("timeout", "", items:read_item("a", "t", { timeout = 0.3 }))
    tributary.sleep(0.4)
    assert.equal("a", items:read_item("a", "t").id)
  end)

  it("fails clearly on a reply that is cut short, endless, or not from Cosmos", function()
    open({ retry = { max_retries = 0 } })
    local head, html = "HTTP/1.1 200 OK\r\n", "<html>Please log in</html>"
    for _, case in ipairs({
      { "unavailable", "cut short", { cut = true } },
      { "unavailable", "cut short", { cut = true, chunked = true } },
      { "unavailable", "cut short", { raw = head .. '\r\n{"id":"a' } },
      {
        "too_large",
        "body is larger than 8 MiB",
        { raw = head .. "\r\n", endless = ("x"):rep(60000) },
      },
      {
        "too_large",
        "headers are larger than 64 KiB",
        { raw = head, endless = "x: " .. ("y"):rep(999) .. "\r\n" },
      },
      { "unavailable", "proxy", { status = 200, body = html } },
      { "unavailable", "proxy", { status = 404, body = html } },
      { "forbidden", "proxy", { status = 403, body = html } },
      { "unavailable", "", { raw = "SSH-2.0-OpenSSH\r\n" } },
      { "corrupt", "deeper than 128", { status = 200, body = ("["):rep(129) .. ("]"):rep(129) } },
    }) do
      gateway:script(case[3])
      expect.failure(case[1], case[2], items:read_item("a", "t"))
    end
  end)

  it("believes no reply that is cut in its head, where the header that matters may be", function()
    open({ retry = { max_retries = 0 } })
    local function cut_anywhere(status, last_header, code, request)
      local head = ("HTTP/1.1 %d X\r\nContent-Length: 0\r\n%s\r\n\r\n"):format(status, last_header)
      for size = #"HTTP/1.1 200 X\r\n", #head - 1 do
        gateway:script({ raw = head:sub(1, size) })
        expect.failure(code, "cut short", request())
      end
    end
    cut_anywhere(404, "x-ms-substatus: 1002", "unavailable", function()
      return items:read_item("a", "t")
    end)
    cut_anywhere(204, "x-ms-session-token: 0:-1#9", "outcome_unknown", function()
      return items:delete_item("a", "t")
    end)
  end)

  it("tells on_request the code that its caller gets", function()
    local codes = {}
    open({
      on_request = function(report)
        codes[#codes + 1] = report.code or "none"
      end,
    })
    expect.failure(
      "not_found",
      "",
      items:replace_item({ id = "b", tenant = "t", _etag = "*" }, "t")
    )
    expect.failure("not_found", "", items:patch_item("b", "t", { tributary.patch.set("/n", 1) }))
    expect.absent(items:read_item("b", "t"))
    assert.equal(0, items:delete_item("b", "t"))
    gateway:script({ status = 200, body = "{,}" })
    expect.failure("corrupt", "", items:read_item("a", "t"))
    assert.same({ "not_found", "not_found", "none", "none", "corrupt" }, codes)
  end)

  it("is a conflict, and no lost race, when a unique key refuses an update", function()
    local calls
    local function update(id, options)
      calls = 0
      return items:update_item(id, "t", function()
        calls = calls + 1
        return { tenant = "t" }
      end, options)
    end
    for _, words in ipairs({
      "Unique index constraint violation.",
      "Resource with specified identity already exists.",
    }) do
      for _, case in ipairs({
        { "PUT", "a" },
        { "POST", "b" },
        { "POST", "b", { max_attempts = 1 } },
      }) do
        gateway:script({ method = case[1], status = 409, body = { message = words } })
        assert.equal(
          "unique_key",
          expect.failure("conflict", words, update(case[2], case[3])).reason
        )
        assert.equal(1, calls)
      end
    end
  end)

  it("is a lost race when an update's id is taken, though the rival is gone again", function()
    local function update(id, options)
      return items:update_item(id, "t", function()
        return { tenant = "t" }
      end, options)
    end
    for number, words in ipairs({
      "Entity with the specified id already exists in the system.",
      "Resource with specified id or name already exists.",
      "Resource with specified id, name, or unique index already exists.",
    }) do
      local id = "new-" .. number
      gateway:script({ method = "POST", status = 409, body = { message = words }, times = 2 })
      expect.failure("concurrency", "", update(id, { max_attempts = 1 }))
      assert.equal(id, assert(update(id)).id)
    end
  end)

  it("is a lost race when the rival's item has both the id and the unique key", function()
    local body = { message = "Resource with specified name already exists." }
    gateway:script({ method = "POST", status = 409, body = body, apply = true })
    local stored = items:update_item("b", "t", function(rival)
      return { tenant = "t", saw_rival = rival ~= nil }
    end)
    assert.is_true(stored.saw_rival)
  end)

  it("is reported to on_request, and counted", function()
    local reports, logger, lines = {}, fixtures.logger()
    open({
      logger = logger,
      on_request = function(report)
        reports[#reports + 1] = report
        assert(#reports < 3, "the observer's own fault")
      end,
    })
    gateway:script({ status = 429 })
    assert(items:read_item("a", "t"))
    expect.failure("conflict", "", items:create_item({ id = "a", tenant = "t" }, "t"))
    expect.absent(items:read_item("b", "t"))

    assert.is_true(reports[1].duration > 0)
    assert.same({
      operation = "read_item",
      endpoint = gateway.https,
      database = "db",
      container = "items",
      status = 200,
      substatus = 0,
      attempts = 2,
      request_charge = 2.5,
      activity_id = "5b1e0c52-0000-4000-8000-00000000a11d",
      duration = reports[1].duration,
    }, reports[1])
    assert.same({ "conflict", 404 }, { reports[2].code, reports[3].status })
    assert.matches("^error: on_request failed: .*own fault", lines[1])
    local stats = client:stats()
    assert.is_true(stats.bytes_received > 100)
    assert.same({
      operations = 3,
      failures = 1,
      requests = 4,
      retries = 1,
      throttled = 1,
      request_charge = 5,
      bytes_sent = #'{"id":"a","tenant":"t"}',
      bytes_received = stats.bytes_received,
    }, stats)
  end)
end)
