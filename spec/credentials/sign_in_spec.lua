local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local identities = require("spec.support.identities")
local shell = require("spec.support.shell")
local tributary = require("tributary")

describe("signing in #drivers", function()
  local gateway = fixtures.gateway()
  local ways, logger, lines

  before_each(function()
    ways, logger, lines = identities.all(gateway), fixtures.logger()
  end)

  local function client(name, changes)
    local provider =
      assert(tributary.credentials[ways[name][1]](fixtures.merge(ways[name][2], changes)))
    return assert(
      tributary.cosmos_client(gateway.https, { token_provider = provider, logger = logger })
    )
  end

  local function token_requests()
    local found = {}
    for _, request in ipairs(gateway:requests()) do
      found[#found + 1] = request.path:find("token") and request or nil
    end
    return found
  end

  local function crowd(count, fn)
    local calls = {}
    for number = 1, count do
      calls[number] = fn
    end
    assert(tributary.all(calls, { concurrency = count }))
  end

  for _, name in ipairs(identities.NAMES) do
    it("with " .. name .. " takes one token request for 500 first calls", function()
      local signed_in = client(name)
      crowd(500, function()
        return signed_in:read_account()
      end)
      assert.equal(1, #token_requests())
      assert.same(
        { credential = ways[name][1], client_id = "client-1", object_id = "object-1" },
        signed_in:identity()
      )
    end)

    it("with " .. name .. " falls back to the scope of any account", function()
      gateway:configure({ unknown_resource = true })
      assert(client(name):read_account())
      assert.equal(2, #token_requests())
    end)
  end

  it("reads the federated token file for each request", function()
    local signed_in = client("workload identity")
    assert(signed_in:read_account())
    shell.write(ways["workload identity"][2].token_file, "assertion-2")
    gateway:configure({ assertion = "assertion-2" })
    gateway:script({ status = 401 })
    assert(signed_in:read_account())
    expect.failure(
      "configuration",
      "/no/file",
      client("workload identity", { token_file = "/no/file" }):read_account()
    )
  end)

  it("is unauthorized after a refusal, with its AADSTS code and none of the secret", function()
    local wrong = "wr0ng s3cr3t/value"
    local failure = expect.failure(
      "unauthorized",
      "AADSTS7000215",
      client("a client secret", { client_secret = wrong }):read_account()
    )
    assert.not_matches("wr0ng", failure.message)
    assert.not_matches("value", failure.message)
    gateway:configure({ assertion = "another" })
    failure =
      expect.failure("unauthorized", "AADSTS700024", client("workload identity"):read_account())
    assert.not_matches("assertion%-1", failure.message)
    assert.equal(2, #token_requests())
  end)

  it("stays away for as long as a throttling token server asks", function()
    local signed_in = client("App Service")
    gateway:script({ path = "token", status = 429, headers = { ["Retry-After"] = 60 } })
    for _ = 1, 3 do
      assert.equal(
        "sign_in",
        expect.failure("unavailable", "throttling", signed_in:read_account()).reason
      )
    end
    assert.equal(1, #token_requests())
  end)

  it("follows no redirect, and shows nothing of an answer that it cannot use", function()
    local elsewhere = { Location = gateway.https .. "/elsewhere" }
    gateway:script({ status = 307, headers = elsewhere })
    expect.failure("unavailable", "not followed", client("a client secret"):read_account())
    gateway:script({ status = 200, body = '{"access_token":"t0k3n"}' })
    assert.not_matches(
      "t0k3n",
      expect.failure("unavailable", "no token", client("a VM"):read_account()).message
    )
    assert.equal(2, #gateway:requests())
  end)

  it("fails no call while the token lasts, though renewal meets an outage", function()
    local provider = assert(tributary.credentials.managed_identity(ways["a VM"][2]))
    local signed_in = tributary.cosmos_client(gateway.https, {
      logger = logger,
      token_provider = function(...)
        local token, expiry, failure = provider(...)
        return token, expiry, token and { refresh_in = 1 } or failure
      end,
    })
    assert(signed_in:read_account())
    gateway:script({ path = "token", status = 503, delay = 0.3, times = 1000 })
    fixtures.eventually(function()
      assert(signed_in:read_account({ timeout = 5 }))
      return lines[1]
    end)
    assert(signed_in:read_account())
    assert.matches("stays in use.*503", lines[1])
    assert.near(2.5, #token_requests(), 0.5) -- on a slow machine, the next renewal is due by now
  end)

  it("renews beside the calls, which never wait for it", function()
    local asked, answer, during = 0, false, nil
    gateway:configure({ tokens = { "type=aad&ver=1.0&sig=t" } })
    local signed_in = tributary.cosmos_client(gateway.https, {
      token_provider = function()
        asked = asked + 1
        fixtures.eventually(function()
          return asked == 1 or answer
        end)
        return "t", 3600, { refresh_in = 1 }
      end,
    })
    fixtures.together(function()
      fixtures.eventually(function()
        return assert(signed_in:read_account()) and asked == 2
      end)
      during, answer = signed_in:read_account(), true
    end, os.time)
    assert.same({ "gateway", 2 }, { during.id, asked })
  end)

  it("lets a user's provider say that its failure will pass", function()
    local asked = 0
    gateway:configure({ tokens = { "type=aad&ver=1.0&sig=t" } })
    local signed_in = tributary.cosmos_client(gateway.https, {
      token_provider = function()
        asked = asked + 1
        if asked < 5 then
          return tributary.failure("unavailable", "the vault is restarting")
        end
        return "t", 60
      end,
    })
    assert(signed_in:read_account())
    assert.equal(5, asked)
  end)

  it("asks a key function again after a 401, once for all callers", function()
    local asked = 0
    local rotating = assert(tributary.cosmos_client("AccountEndpoint=" .. gateway.https, {
      key = function()
        asked = asked + 1
        tributary.sleep(0.01)
        return asked == 1 and "b2xkIGtleQ==" or gateway.KEY
      end,
    }))
    crowd(50, function()
      return rotating:read_account()
    end)
    assert.equal(2, asked)
    local broken = tributary.cosmos_client({ endpoint = gateway.https, key = tostring })
    expect.failure("configuration", "not base64", broken:read_account())
  end)

  it("gives the Azure CLI its words as arguments, and says what went wrong", function()
    local az = ways["the Azure CLI"][2].command
    assert(client("the Azure CLI", { tenant_id = "tenant-1" }):read_account())
    assert.equal(
      "account get-access-token -o json --scope https://localhost/.default --tenant tenant-1 ",
      (shell.read(az .. ".log"):gsub("\n", " "))
    )
    expect.failure(
      "configuration",
      "tenant id",
      tributary.credentials.azure_cli({ tenant_id = "a; rm x" })
    )
    expect.failure(
      "configuration",
      "scope",
      tributary.credentials.azure_cli({ command = az })("$(x)")
    )
    gateway:script({
      status = 400,
      body = { error = "e", error_description = "Please run 'az login'" },
    })
    expect.failure("unauthorized", "ERROR: Please run", client("the Azure CLI"):read_account())
    gateway:script({ delay = 60 })
    expect.failure(
      "unavailable",
      "no token",
      client("the Azure CLI"):read_account({ timeout = 0.3 })
    )
    expect.failure(
      "configuration",
      "/no/az",
      client("the Azure CLI", { command = "/no/az" }):read_account()
    )
  end)
end)
