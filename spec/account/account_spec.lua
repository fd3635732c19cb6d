local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local probes_source = shell.read("spec/account/probes.lua")

local function command(connection_string, program)
  return "exec "
    .. shell.command("env", "TRIBUTARY_CONNECTION_STRING=" .. connection_string)
    .. " "
    .. (program or "spec/run --account </dev/null")
end

local function run(connection_string, program)
  return shell.run("(" .. command(connection_string, program) .. ")")
end

local function names_with(verdict, output)
  local names = {}
  for name in output:gmatch("\n" .. verdict .. " +([%w_]+): ") do
    names[#names + 1] = name
  end
  return names
end

local function databases(connection_string)
  local client, ids = assert(tributary.cosmos_client(connection_string)), {}
  local reply =
    assert(client:request("GET", "/dbs", { headers = { ["x-ms-max-item-count"] = "9999" } }))
  for _, database in ipairs(reply.body.Databases) do
    ids[database.id] = true
  end
  client:close()
  return ids
end

describe("spec/run --account #once #builds", function()
  local gateway, read_region = fixtures.gateway(), fixtures.gateway()

  before_each(function()
    gateway:create_container("theirs", "items", { paths = { "/tenant" }, version = 2 })
  end)

  it("finds that all holds on the strict gateway, and touches only its own database", function()
    local west = { name = "West", databaseAccountEndpoint = gateway.https }
    local east = { name = "East", databaseAccountEndpoint = read_region.https }
    read_region:configure({ read_region = true })
    gateway:configure({
      locations = { writableLocations = { west }, readableLocations = { west, east } },
      budget = { requests = 5, seconds = 1, key = "throttling" },
    })
    local output, status = run(gateway.connection_string)
    assert.equal(0, status, output)
    assert.equal(
      select(2, probes_source:gsub("\nprobe%(", "")),
      #names_with("holds", output),
      output
    )
    assert.matches("contract: %d%d passed, 0 failed\n", output)

    local own, made = output:match("It creates +the database (%S+), with three containers"), 0
    assert.matches(
      "It costs.*\nRunning.*The database " .. own:gsub("%-", "%%-") .. " was removed",
      output
    )
    local requests = gateway:requests()
    for _, request in ipairs(requests) do
      assert.equal(own, request.path:match("^/dbs/([^/]+)") or own)
      made = made + (request.path:find("/colls$") and 1 or 0)
    end
    assert.equal(3, made)
    assert.near(2000, #requests, 500)
    assert.same({ theirs = true }, databases(gateway.connection_string))
  end)

  it("reports just where the local Cosmos server differs from Azure", function()
    local connection_string = Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTPS"))
      .. "DisableServerCertificateValidation=True" -- it names its region by an address
    local output, status = run(connection_string)
    assert.equal(1, status, output)
    assert.same({
      "wrong_key", -- it checks no signature
      "resource_token", -- it has no users
      "not_modified",
      "minimal_reply",
      "patch_condition", -- it lower-cases the condition
      "batch_rollback",
      "query_scope",
      "cross_partition", -- it has no plans, OFFSET or GROUP BY
      "change_feed", -- it has none
      "session_token",
      "session_lag",
      "hash_v1",
      "offer", -- it has none
    }, names_with("differs", output), output)
    assert.same({ "write_region", "throttling" }, names_with("not shown", output))
    assert.matches("contract: %d%d passed, 0 failed\n", output)
    local own = assert(output:match("It creates +the database (%S+),")) -- other specs share this server
    assert.is_nil(databases(connection_string)[own])
  end)

  it("reports a probe and a spec that fail, without the key or the account's name", function()
    local message = ("LocalHost-west refused 203.0.113.7, %s and type=resource&sig=c2VjcmV0"):format(
      Gateway.KEY
    )
    gateway:script(
      { method = "PATCH", status = 403, body = { message = message } },
      { method = "GET", path = "/snapshots/docs/1$", status = 403, body = { message = message } },
      { method = "DELETE", path = "^/dbs/[^/]+$", drop = "before" }
    )
    local output, status = run(gateway.connection_string)
    local report = output:match("\nReport of .*")
    assert.equal(1, status, output)
    assert.matches("\ndiffers +patch_condition: [^\n]*\n[^\n]*HTTP 403[^\n]*HOST%-west", report)
    assert.matches("\nfails +serves more calls.*HTTP 403.*passed, 1 failed\n", report)
    for _, secret in ipairs({ "localhost", "203.0.113.7", "c2VjcmV0", Gateway.KEY:sub(1, 12) }) do
      assert.not_matches(secret:lower(), report:lower(), 1, true)
    end
    assert.same({ theirs = true }, databases(gateway.connection_string))
  end)

  it("redacts the name of an Azure account wherever it stands", function()
    local script = shell.script(
      [[io.write(require("spec.account.target").redact(...))]],
      "Contoso-EU at contoso-eu-westus.documents.azure.com, from 2001:db8::7, 12:00:01"
    )
    local output = run(
      Gateway.connection_string_for("https://contoso-eu.documents.invalid:443"),
      "TRIBUTARY_SPEC_DATABASE=d " .. script
    )
    assert.equal("ACCOUNT at ACCOUNT-westus.documents.azure.com, from ADDRESS, 12:00:01", output)
  end)

  for signal, path in pairs({ INT = "/snapshots/docs$", TERM = "^/dbs$" }) do
    it("removes its database after SIG" .. signal .. ", during a request to " .. path, function()
      gateway:script({ method = "POST", path = path, delay = 1 })
      -- A script's background job ignores SIGINT, and so would all that it starts.
      local process = shell.background(
        command(gateway.connection_string, "env --default-signal spec/run --account </dev/null")
      )
      fixtures.eventually(function()
        for _, request in ipairs(gateway:requests("POST")) do
          if request.path:find(path) then
            return true
          end
        end
      end, 300)
      process:signal(signal)
      assert.matches("did not run to its end\nThe database %S+ was removed", process.finish())
      assert.same({ theirs = true }, databases(gateway.connection_string))
    end)
  end

  it("says so when the database cannot be removed, or was never made", function()
    gateway:script(
      { path = "/colls$", status = 403, body = {} },
      { method = "DELETE", status = 403, body = {}, times = 5 }
    )
    local output, status = run(gateway.connection_string)
    assert.equal(1, status)
    assert.is_true(databases(gateway.connection_string)[output:match("database (%S+) MAY STILL")])

    gateway:script({ path = "^/dbs$", status = 409, body = {} })
    gateway:requests()
    output, status = run(gateway.connection_string)
    assert.equal(1, status)
    assert.matches("refused: conflict.*Nothing was created", output)
    assert.same({}, gateway:requests("DELETE"))
  end)

  it("sends nothing without a key, or when a terminal says no", function()
    for _, connection_string in ipairs({ "", "AccountEndpoint=" .. gateway.https }) do
      local output, status = run(connection_string)
      assert.equal(2, status)
      assert.matches("Set TRIBUTARY_CONNECTION_STRING", output)
    end
    local output, status = run(
      gateway.connection_string,
      "script -qec 'spec/run --account' /dev/null <" .. shell.file("n\n")
    )
    assert.equal(2, status)
    assert.matches("It costs.*Go on%?", output)
    assert.same({}, gateway:requests())
  end)

  it("is described, probe by probe, in the docs", function()
    local docs = shell.read("docs/operations.md"):match("## What has not been run on Azure.*")
    for name in probes_source:gmatch('\nprobe%(%s*"([%w_]+)"') do
      assert.matches("`" .. name .. "`", docs, 1, true)
    end
  end)
end)
