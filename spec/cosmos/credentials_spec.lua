local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("a client's credential #drivers", function()
  local gateway, stranger = fixtures.gateway(), fixtures.gateway("stranger")

  local function client(options)
    return assert(
      tributary.cosmos_client(
        fixtures.client_options(fixtures.merge({ endpoint = gateway.http }, options))
      )
    )
  end

  it("comes from a connection string however it was typed", function()
    for _, form in ipairs({
      "AccountKey=%2;AccountEndpoint=%1",
      '"AccountEndpoint=%1;AccountKey=%2;"\n',
      "accountendpoint=%1/;accountkey=%2\n",
      " AccountEndpoint = '%1' ; Extra=1;; AccountKey=\"%2\";\r\n",
      "\239\187\191AccountEndpoint=%1;AccountKey=%2;",
    }) do
      local text = (gateway.http .. " " .. gateway.KEY):gsub("(%S+) (%S+)", form)
      assert.equal("gateway", assert(tributary.cosmos_client(text)):read_account().id)
    end
    assert(client({ key = gateway.KEY .. "\n" }):read_account())
  end)

  it("is never shown when its connection string is wrong", function()
    for text, form in pairs({
      ["no AccountEndpoint"] = "AccountKey=%s",
      ["not of the form"] = "AccountEndpoint=https://a.example/AccountKey=%s;AccountKey=AAAA",
      ["not base64"] = "AccountEndpoint=https://a.example/;AccountKey=%s!",
      ["Key Vault reference"] = "@Microsoft.KeyVault(VaultName=v;SecretName=%s)",
      ["not closed"] = "AccountEndpoint=https://a.example/;AccountKey='%s",
      ["allow_http"] = "AccountEndpoint=http://a.example/;AccountKey=%s",
    }) do
      local failure =
        expect.failure("configuration", text, tributary.cosmos_client(form:format(gateway.KEY)))
      assert.not_matches(gateway.KEY:sub(1, 8), failure.message, 1, true)
    end
    assert(tributary.cosmos_client({
      endpoint = "http://a.example",
      key = gateway.KEY,
      allow_http = true,
    }))
    expect.failure(
      "configuration",
      "exactly one",
      tributary.cosmos_client({ endpoint = gateway.http })
    )
    expect.misuse("connection string must be a string, not nil", function()
      tributary.cosmos_client(nil)
    end)
  end)

  it("is nowhere in the client's tables, and is gone after close", function()
    local made = tributary.cosmos_client(gateway.connection_string)
    assert.equal("tributary.cosmos_client: " .. gateway.https, tostring(made))
    assert.not_matches(gateway.KEY:sub(1, 8), require("pl.pretty").write(made), 1, true)
    made:close()
    expect.failure("invalid_operation", "closed", made:read_account())
  end)

  it("may be a resource token, which is masked if the server repeats it", function()
    local token = "type=resource&ver=1&sig=c2VjcmV0+/=;c2VjcmV0;"
    gateway:configure({ tokens = { token } })
    assert(client({ resource_token = token }):read_account())
    gateway:script({ status = 403, body = { message = "Refused: " .. token } })
    assert.not_matches("c2VjcmV0", select(2, client({ resource_token = token }):read_account()))
    expect.failure(
      "argument",
      "control character",
      tributary.cosmos_client({ endpoint = gateway.http, resource_token = "a\r\nx: 1" })
    )
  end)

  describe("from a token_provider", function()
    local asked, lifetime, problem, warnings, entra

    before_each(function()
      local logger
      asked, lifetime, problem, logger, warnings = 0, 3600, nil, fixtures.logger()
      gateway:configure({
        tokens = { "type=aad&ver=1.0&sig=token-1", "type=aad&ver=1.0&sig=token-2" },
      })
      entra = client({
        logger = logger,
        token_provider = function(scope)
          assert.equal("http://127.0.0.1/.default", scope)
          asked = asked + 1
          tributary.sleep(0.02)
          return not problem and "token-" .. asked or nil, problem or os.time() + lifetime
        end,
      })
    end)

    local function read()
      assert(entra:read_account())
    end

    it("is asked for once, for all the calls that wait", function()
      fixtures.together(read, read, read, read)
      read()
      assert.equal(1, asked)
    end)

    it("is renewed before it expires, and stays in use if that fails", function()
      lifetime = 6
      read()
      problem = "the identity service is down"
      tributary.sleep(3.1)
      read()
      read()
      fixtures.eventually(function()
        return warnings[1]
      end)
      assert.same({ 2, 1 }, { asked, #warnings })
      assert.matches("stays in use: the identity service is down", warnings[1])
    end)

    it("is replaced once when the service refuses it", function()
      gateway:script({ status = 401 })
      read()
      assert.matches("token%-2$", gateway:requests()[2].headers.authorization)
      gateway:configure({ tokens = { "none" } })
      expect.failure("unauthorized", "not accepted", entra:read_account())
      assert.equal(3, asked)
    end)

    it("fails every waiting call when there is none, and is asked for again later", function()
      problem = "no such identity"
      local function fail()
        expect.failure("unauthorized", "no such identity", entra:read_account())
      end
      fixtures.together(fail, fail, fail)
      problem = nil
      fixtures.eventually(function()
        return entra:read_account()
      end)
      assert.equal(2, asked)
    end)

    it(
      "is refused when it cannot be sent, and the provider's own error comes out unchanged",
      function()
        local function giving(...)
          local token, expiry = ...
          return client({
            token_provider = function()
              return token or error(expiry), expiry
            end,
          })
        end
        assert(giving("token-1", 3599):read_account())
        expect.failure("unauthorized", "control character", giving("a\r\nx: 1", 60):read_account())
        expect.failure("unauthorized", "expired", giving("token-1", os.time() - 1):read_account())
        expect.failure("unauthorized", "its expiry", giving("token-1"):read_account())
        local own = {}
        expect.propagates(own, function()
          giving(nil, own):read_account()
        end)
      end
    )
  end)

  describe("over TLS", function()
    it("goes to a server with a trusted certificate, by name, on a kept connection", function()
      local secure = client({ endpoint = gateway.https, key = gateway.KEY })
      assert(secure:read_account())
      assert(secure:read_account())
      local requests = gateway:requests()
      assert.same(
        { "localhost", requests[1].connection },
        { requests[1].server_name, requests[2].connection }
      )
    end)

    it(
      "is not sent, nor tried again, where the certificate is untrusted or for another name",
      function()
        for _, endpoint in ipairs({ stranger.https, (gateway.https:gsub("localhost", "127.0.0.1")) }) do
          local failure = expect.failure(
            "unavailable",
            "certificate was rejected",
            client({ endpoint = endpoint, key = gateway.KEY }):read_account()
          )
          assert.equal(1, failure.attempts)
        end
        expect.failure(
          "unavailable",
          "certificate was rejected",
          tributary.cosmos_client({ endpoint = stranger.https, key = gateway.KEY }):read_account()
        )
        assert.same({ {}, {} }, { gateway:requests(), stranger:requests() })
      end
    )

    it(
      "goes unverified only on request, and that connection serves no client that verifies",
      function()
        local unverified = gateway.connection_string_for(stranger.https)
          .. "DisableServerCertificateValidation=True"
        assert(tributary.cosmos_client(unverified):read_account())
        assert(
          client({ endpoint = stranger.https, key = gateway.KEY, verify_tls = false }):read_account()
        )
        expect.failure(
          "unavailable",
          "certificate",
          client({ endpoint = stranger.https, key = gateway.KEY }):read_account()
        )
      end
    )

    it("is a configuration failure with a ca_file that the driver cannot use", function()
      expect.failure(
        "configuration",
        "",
        client({ endpoint = gateway.https, key = gateway.KEY, ca_file = "/no/such/file" }):read_account()
      )
    end)
  end)
end)
