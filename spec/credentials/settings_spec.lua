-- What credentials make of their options and their environment. Nothing here leaves loopback.
local Connection = require("tributary.driver.connection")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local identities = require("spec.support.identities")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local credentials = tributary.credentials
local APP = { tenant_id = "t", client_id = "c", client_secret = "s" }

describe("a credential whose request is only looked at", function()
  local send, request, proxy_free, reply = Connection.send, nil, nil, nil

  before_each(function()
    reply = { access_token = "t", expires_in = 60 }
    function Connection.send(connection, attempt)
      local host, port, tls = attempt:open()
      request = ("%s:%d %s\n%s%s"):format(host, port, tls, attempt:take_bytes())
      proxy_free = connection.curl_only == nil
      attempt:feed("HTTP/1.1 200 OK\r\n\r\n" .. tributary.json.encode(reply))
      attempt:feed(nil)
    end
  end)

  after_each(function()
    Connection.send = send
  end)

  it("goes to Entra ID by default", function()
    assert.equal("t", (credentials.client_secret(APP)("https://a/.default")))
    assert.equal(
      "login.microsoftonline.com:443 true\nPOST /t/oauth2/v2.0/token HTTP/1.1\r\nHost: login.microsoftonline.com\r\n"
        .. "Accept: application/json\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 90\r\n\r\n"
        .. "client_id=c&client_secret=s&grant_type=client_credentials&scope=https%3A%2F%2Fa%2F.default",
      request
    )
  end)

  it("goes to a VM's metadata address by default, and never through a proxy", function()
    assert(credentials.managed_identity({ proxy = "http://proxy.example" })("https://a/.default"))
    assert.equal(
      "169.254.169.254:80 false\nGET /metadata/identity/oauth2/token?api-version=2018-02-01&resource=https%3A%2F%2Fa HTTP/1.1\r\n"
        .. "Host: 169.254.169.254\r\nAccept: application/json\r\nMetadata: true\r\n\r\n",
      request
    )
    assert.is_true(proxy_free)
  end)

  it("takes each form of expiry", function()
    for _, form in ipairs({
      1709213400,
      "1709213400",
      "2024-02-29T13:30:00Z",
      "2024-02-29T15:00:00.1234567+01:30",
      "02/29/2024 13:30:00",
      "2/29/2024 1:30:00 PM +00:00",
    }) do
      reply = { access_token = "t", expires_on = form, expires_in = "5" }
      assert.equal(1709213400, (select(2, credentials.client_secret(APP)("s"))))
    end
  end)
end)

describe("a credential", function()
  local gateway = fixtures.gateway()

  it("sends no secret or token to plain HTTP beyond loopback", function()
    local plain = fixtures.merge({ authority_host = "http://login.example" }, APP)
    expect.failure("configuration", "plain http", credentials.client_secret(plain))
    expect.failure(
      "configuration",
      "plain http",
      credentials.managed_identity({
        identity_endpoint = "http://a.example/",
        identity_header = "h",
      })
    )
    expect.failure(
      "configuration",
      "plain http",
      credentials.managed_identity({ metadata_host = "http://a.example" })
    )
    expect.failure(
      "configuration",
      "never sent",
      tributary.cosmos_client(
        "http://a.example",
        { allow_http = true, token_provider = credentials.client_secret(APP) }
      )
    )
  end)

  it("keeps its options' text out of the path and the headers", function()
    expect.failure(
      "configuration",
      "tenant id",
      credentials.client_secret({ tenant_id = "../x", client_id = "c", client_secret = "s" })
    )
    local options =
      { identity_endpoint = gateway.http .. "/msi/token", identity_header = "a\r\nx: 1" }
    expect.failure("configuration", "control character", credentials.managed_identity(options)("s"))
    assert.same({}, gateway:requests())
  end)

  it("is not given beside a connection string's own key", function()
    expect.failure(
      "configuration",
      "its own",
      tributary.cosmos_client(gateway.connection_string, { token_provider = print })
    )
  end)
end)

describe("the environment #once", function()
  local gateway = fixtures.gateway()
  local OPEN = [[
    local host, message = require("tributary").open("cosmos:db/snapshots", { connection_string = ... })
    io.write(host and "opened" or message)
  ]]

  local function open(variables, connection_string)
    return shell.check(
      identities.environment(variables) .. shell.script(OPEN, connection_string or gateway.https)
    )
  end

  local function check(variables)
    return shell.run(
      identities.environment(variables)
        .. shell.command(
          "TRIBUTARY_CONNECTION_STRING=" .. gateway.https .. "/",
          shell.lua,
          "lua/bin/tributary",
          "check",
          "cosmos:db/snapshots"
        )
    )
  end

  for _, name in ipairs(identities.NAMES) do
    it("signs a keyless connection string and the command in with " .. name, function()
      local way = identities.all(gateway)[name]
      table.insert(way[3], "http_proxy=" .. fixtures.closed_endpoint())
      assert.equal(
        "opened",
        open(way[3], ("AccountEndpoint=%s;Database=other;Container=c"):format(gateway.https))
      )
      assert.same({}, gateway:items("db", "snapshots"))
      local output, status = check(way[3])
      assert.matches("ok +credential +" .. way[1] .. ".*object%-1", output)
      assert.equal(0, status)
    end)
  end

  for name, official in pairs({
    ["a client secret"] = "EnvironmentCredential",
    ["a certificate"] = "EnvironmentCredential",
    ["the Azure CLI"] = "AzureCliCredential",
    ["workload identity"] = "WorkloadIdentityCredential",
    ["App Service"] = "ManagedIdentityCredential",
    ["a VM"] = "ManagedIdentityCredential",
  }) do
    it("signs the official SDK in at the same server with " .. name, function()
      local variables = identities.all(gateway)[name][3]
      fixtures.container(gateway)
      assert.equal("items\n", identities.official(gateway, official, variables))
    end)
  end

  it("exchanges AKS's token when it names a managed identity, as the official SDK does", function()
    local variables = identities.all(gateway)["workload identity"][3]
    table.insert(variables, "AZURE_POD_IDENTITY_AUTHORITY_HOST=" .. gateway.http)
    table.insert(variables, "AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential")
    fixtures.container(gateway)
    assert.equal("opened", open(variables))
    assert.equal("items\n", identities.official(gateway, "ManagedIdentityCredential", variables))
    for _, request in ipairs(gateway:requests()) do
      assert.not_matches("^/metadata", request.path)
    end
  end)

  it("signs in at the cloud that the account is in, unless it names an authority", function()
    -- No request is sent: each is printed, and refused as a tenant without that scope would.
    local script = [[
      require("tributary.driver.connection").send = function(_, attempt)
        local host, _, body = attempt:open(), attempt:take_bytes()
        io.write(host, " ", body:match("scope=https%%3A%%2F%%2F([^%%]*)"), ";")
        attempt:feed('HTTP/1.1 400 Bad\r\n\r\n{"error_codes":[500011]}')
        attempt:feed(nil)
      end
      require("tributary").cosmos_client(...):read_account()
    ]]
    for _, case in ipairs({
      { "a.documents.azure.com", "login.microsoftonline.com" },
      { "a.documents.azure.us", "login.microsoftonline.us", "cosmos.azure.us" },
      { "a.documents.azure.cn", "login.chinacloudapi.cn", "cosmos.azure.cn" },
      { "a.documents.azure.cn", "login.example", "cosmos.azure.cn", "login.example" },
    }) do
      local variables = {
        "AZURE_TENANT_ID=t",
        "AZURE_CLIENT_ID=c",
        "AZURE_CLIENT_SECRET=s",
        "AZURE_AUTHORITY_HOST=" .. (case[4] or ""),
      }
      local scopes = case[1] .. ";" .. (case[3] and case[3] .. ";" or "") .. "cosmos.azure.com;"
      assert.equal(
        (scopes:gsub("[^;]+", case[2] .. " %0")),
        shell.check(
          identities.environment(variables)
            .. shell.script(script, "https://" .. case[1] .. ":443/")
        )
      )
    end
  end)

  it("is never probed: without a sign of a way, the choices are listed", function()
    assert.matches("^configuration: .*no AccountKey.*AZURE_TOKEN_CREDENTIALS", open({ "A=1" }))
    assert.matches(
      "^configuration: .*names no way",
      open({ "AZURE_TOKEN_CREDENTIALS=VisualStudioCredential" })
    )
    assert.matches("^configuration: .*AZURE_TENANT_ID", open({ "AZURE_CLIENT_SECRET=s" }))
    local endpoint = "IDENTITY_ENDPOINT=" .. gateway.http
    assert.matches(
      "^configuration: .*Azure Arc",
      open({ endpoint, "IMDS_ENDPOINT=" .. gateway.http })
    )
    assert.matches(
      "^configuration: .*Service Fabric",
      open({ endpoint, "IDENTITY_SERVER_THUMBPRINT=0" })
    )
    assert.same({}, gateway:requests())
  end)

  it(
    "prefers a secret, a certificate, a token file and IDENTITY_ENDPOINT, in that order",
    function()
      local ways, variables = identities.all(gateway), { "AZURE_TOKEN_CREDENTIALS=prod" }
      for _, name in ipairs({
        "App Service",
        "workload identity",
        "a certificate",
        "a client secret",
      }) do
        require("pl.tablex").insertvalues(variables, ways[name][3])
        assert.matches("credential +" .. ways[name][1], (check(variables)))
      end
    end
  )

  it("can override the scope, which turns the fallback off", function()
    local variables = identities.all(gateway)["App Service"][3]
    gateway:configure({ unknown_resource = true })
    table.insert(variables, "AZURE_COSMOS_AAD_SCOPE_OVERRIDE=https://other/.default")
    assert.matches("^unauthorized: .*AADSTS500011", open(variables))
    assert.matches("resource=https%3A%2F%2Fother", gateway:requests()[1].path, 1, true)
  end)

  it("has check name the role that is missing", function()
    local variables = identities.all(gateway)["a VM"][3]
    assert.equal("opened", open(variables))
    for _, case in ipairs({
      {
        "FAIL.*Data Reader",
        1,
        { path = "^/$", status = 403, headers = { ["x-ms-substatus"] = 5301 } },
      },
      {
        "FAIL.*Data Reader",
        1,
        { path = "docs", status = 403, headers = { ["x-ms-substatus"] = 5302 } },
      },
      {
        "warn.*Data Contributor",
        0,
        { method = "DELETE", status = 403, headers = { ["x-ms-substatus"] = 5302 } },
      },
    }) do
      gateway:script(case[3])
      local output, status = check(variables)
      assert.matches(case[1] .. ".*%-%-principal%-id object%-1", output)
      assert.equal(case[2], status)
    end
  end)

  it("is read in init_by_lua, where the host signs in, and its workers renew", function()
    local nginx = Nginx.start({
      prefix = identities.environment(identities.all(gateway)["workload identity"][3]),
      main = "env AZURE_TENANT_ID; env AZURE_CLIENT_ID; env AZURE_AUTHORITY_HOST; env AZURE_FEDERATED_TOKEN_FILE;",
      http = Nginx.directives_for(gateway)
        .. ([[init_by_lua_block {
        package.loaded.host = assert(require("tributary").open("cosmos:db/snapshots", {
          connection_string = %q, types = { { name = "A.B.C.V1", history = false, default = tostring } },
        })) }]]):format(gateway.https),
      server = [[location / { content_by_lua_block {
        ngx.print(assert(require("host"):states("A.B.C.V1"):load("new")).state) } }]],
    })
    finally(function()
      nginx:stop()
    end)
    gateway:requests()
    gateway:script({ status = 401 })
    assert.equal("new", nginx:get("/"))
    assert.equal(1, #gateway:requests("POST"))
  end)
end)
