-- Which failures of a token request a call waits out, and how many requests a client then makes.
local Call = require("tributary.driver.call")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local identities = require("spec.support.identities")
local secret_steps = require("tributary.cosmos.secret_steps")
local shell = require("spec.support.shell")
local tributary = require("tributary")

-- A call that waited for this deadline would never end.
local FOREVER = { timeout = 1e6 }

describe("a client without a token #drivers", function()
  local gateway, stranger = fixtures.gateway(), fixtures.gateway("stranger")
  local ways

  before_each(function()
    ways = identities.all(gateway)
  end)

  -- Its second result counts the times that the credential was asked.
  local function client(name, changes, retry)
    local provider =
      assert(tributary.credentials[ways[name][1]](fixtures.merge(ways[name][2], changes)))
    local count = { asked = 0 }
    local function counted(...)
      count.asked = count.asked + 1
      return provider(...)
    end
    return assert(
      tributary.cosmos_client(gateway.https, { token_provider = counted, retry = retry })
    ),
      count
  end

  local function crowd(size, fn)
    local calls = {}
    for number = 1, size do
      calls[number] = fn
    end
    assert(tributary.all(calls, { concurrency = size }))
  end

  -- Pauses double from half a second at least, so eight requests would take over half a minute.
  local function expect_few_requests(text, signed_in, count)
    for _ = 1, 200 do
      expect.failure("unauthorized", text, signed_in:read_account(FOREVER))
    end
    assert.is_true(count.asked < 8, count.asked .. " requests")
  end

  it("waits out a VM's restarting service, with one request at a time for all calls", function()
    gateway:script(
      { path = "token", status = 410 },
      { path = "token", status = 404 },
      { path = "token", status = 500 },
      { path = "token", drop = "before" }
    )
    local signed_in, count = client("a VM")
    crowd(100, function()
      assert(signed_in:read_account())
    end)
    assert.equal(5, count.asked)
  end)

  it("waits out an App Service's 404", function()
    gateway:script({ path = "token", status = 404 })
    assert(client("App Service"):read_account())
  end)

  it("says what the token server answered when the deadline comes first", function()
    local signed_in, count = client("a client secret")
    gateway:script({ path = "token", status = 503, times = 1000 })
    local options = { timeout = 3 }
    crowd(100, function()
      expect.failure("unavailable", "503", signed_in:read_account(options))
    end)
    assert.is_true(count.asked < 10)
  end)

  it("signs in though each deadline is shorter than the token server's latency", function()
    local signed_in, count = client("a client secret")
    gateway:script({ path = "token", delay = 0.8, times = 1000 })
    local short = { timeout = 0.1 }
    assert.equal("sign_in", expect.failure("unavailable", "", signed_in:read_account(short)).reason)
    if Call.begin():driver().blocks then
      return -- nothing runs beside a script
    end
    fixtures.eventually(function()
      return signed_in:read_account(short)
    end)
    assert.equal(1, count.asked)
  end)

  it("pauses after a provider has raised, and gives the provider none of the call's own", function()
    local asked, own, logger, lines = 0, {}, fixtures.logger()
    gateway:configure({ tokens = { "type=aad&ver=1.0&sig=t" } })
    local signed_in = assert(tributary.cosmos_client(gateway.https, {
      logger = logger,
      token_provider = function(_, options)
        asked = asked + 1
        assert(options.timeout and not options.headers and not options.context)
        return asked > 1 and "t" or error(own), 3600
      end,
    }))
    local started = tributary.now()
    expect.propagates(own, function()
      signed_in:read_account()
    end)
    assert(signed_in:read_account({ headers = { traceparent = "a" }, context = 1 }))
    assert.is_true(tributary.now() - started >= 0.125)
    assert.same({ 2, 1 }, { asked, #lines })
  end)

  it("stays away for five minutes at most, whatever Retry-After asks", function()
    local failure = select(3, tributary.failure("unavailable", "", { retry_after = 86400 }))
    assert.equal(300, secret_steps.pause_after(failure, 1))
  end)

  it("stops after max_retries, if that is set", function()
    for _, max_retries in ipairs({ 0, 2 }) do
      local signed_in, count = client("a VM", nil, { max_retries = max_retries })
      gateway:script({ path = "token", status = 410, times = max_retries + 1 })
      expect.failure("unavailable", "410", signed_in:read_account(FOREVER))
      assert.equal(max_retries + 1, count.asked)
    end
  end)

  it("stops waiting when it is closed, or the call is cancelled", function()
    gateway:script({ path = "token", status = 503, times = 1000 })
    for _, code in ipairs({ "invalid_operation", "cancelled" }) do
      local cancel, signed_in, count = tributary.cancellation(), client("a VM")
      fixtures.together(function()
        expect.failure(code, "", signed_in:read_account({ timeout = 1e6, cancel = cancel }))
      end, function()
        fixtures.eventually(function()
          return count.asked >= 2
        end)
        if code == "cancelled" then
          cancel:cancel()
        else
          signed_in:close()
        end
      end)
    end
  end)

  it("gives up on a machine where nothing listens at the VM's address", function()
    local signed_in, count = client("a VM", { metadata_host = fixtures.closed_endpoint() })
    expect.failure("unavailable", "no identity service", signed_in:read_account(FOREVER))
    assert.equal(3, count.asked)
  end)

  it("gives up on a machine where another cloud's service has that address", function()
    gateway:script({ status = 404, body = "<html>404 - Not Found</html>", times = 3 })
    expect.failure("unavailable", "no identity service", client("a VM"):read_account(FOREVER))
  end)

  it("does not wait for a token server whose certificate is rejected", function()
    local signed_in, count = client("a client secret", { authority_host = stranger.https })
    expect.failure("unavailable", "certificate was rejected", signed_in:read_account(FOREVER))
    assert.equal(1, count.asked)
  end)

  it("remembers that its secret is wrong", function()
    expect_few_requests("AADSTS7000215", client("a client secret", { client_secret = "wrong" }))
  end)

  it("remembers that its identity is missing", function()
    expect_few_requests("Identity not found", client("a VM", { client_id = "another" }))
  end)

  it("stops replacing tokens that the account rejects, and works as soon as it accepts", function()
    local signed_in, count = client("a VM")
    gateway:script({ path = "^/$", status = 401, times = 400 })
    expect_few_requests("not accepted", signed_in, count)
    assert(signed_in:read_account())
  end)

  it("seldom asks a key function whose key is rejected, and still finds the new key", function()
    local count, key = { asked = 0 }, "b2xkIGtleQ=="
    local rotating = assert(tributary.cosmos_client({
      endpoint = gateway.https,
      key = function()
        count.asked = count.asked + 1
        return key
      end,
    }))
    expect_few_requests("not accepted", rotating, count)
    key = gateway.KEY
    fixtures.eventually(function()
      return rotating:read_account()
    end)
  end)

  describe("and an Azure CLI", function()
    local function printing(output, errors)
      local script = ("#!/bin/sh\nprintf %%s %s\nprintf %%s %s >&2\n"):format(
        shell.quote(output),
        shell.quote(errors)
      )
      local path = shell.file(script, "az")
      shell.check(shell.plain("chmod +x " .. path))
      return { command = path }
    end

    it("that is offline is unavailable, and is asked again", function()
      for _, errors in ipairs({
        "ERROR: HTTPSConnectionPool(host='a.example', port=443): Max retries exceeded with url: /t",
        "ERROR: The command failed with an unexpected error.\nrequests.exceptions.ConnectionError",
      }) do
        local signed_in, count = client("the Azure CLI", printing("", errors), { max_retries = 1 })
        local failure = expect.failure("unavailable", "could not reach", signed_in:read_account())
        assert.not_matches("az login", failure.message)
        assert.equal(2, count.asked)
      end
    end)

    it("that rejects a proxy's certificate is not waited for", function()
      local az = printing("", "ERROR: Max retries exceeded (SSLError: certificate verify failed)")
      expect.failure(
        "unavailable",
        "certificate",
        client("the Azure CLI", az):read_account(FOREVER)
      )
    end)

    it("that prints no expiry gives a token for a few minutes", function()
      gateway:configure({ tokens = { "type=aad&ver=1.0&sig=t" } })
      local az = printing('{"accessToken":"t","expiresOn":null,"expires_on":null}', "")
      assert(client("the Azure CLI", az):read_account())
      local _, expires = tributary.credentials.azure_cli(az)("s")
      assert.is_true(expires <= os.time() + 300)
    end)
  end)
end)
