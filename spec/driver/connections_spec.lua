local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

describe("connections #drivers", function()
  local gateway = fixtures.gateway()
  local items

  before_each(function()
    items = fixtures.container(gateway)
    gateway:put("db", "items", { id = "a", tenant = "t" })
  end)

  local function read(options)
    return items:read_item("a", "t", options)
  end

  local function open_eight()
    gateway:script({ delay = 0.1, times = 8 })
    assert(tributary.all({ read, read, read, read, read, read, read, read }))
    gateway:requests()
  end

  it("that have gone silent cost one attempt in all", function()
    open_eight()
    gateway:call("silence")
    assert(read({ timeout = 3 }))
    assert(tributary.all({ read, read, read, read }))
    assert.equal(1, gateway:call("swallowed"))
  end)

  it("that have gone silent leave a write time for another", function()
    open_eight()
    gateway:call("silence")
    assert(items:upsert_item({ id = "a", tenant = "t" }, "t", { timeout = 4 }))
    assert.equal(1, gateway:call("swallowed"))
  end)

  it("that are reset when they are used cost one attempt in all", function()
    open_eight()
    gateway:call("silence", { reset = true })
    assert(read())
    assert(tributary.all({ read, read, read, read }))
    assert.equal(1, gateway:call("swallowed"))
  end)

  it("are not given up on while a slow reply is coming in", function()
    gateway:script({ trickle = 1.5 })
    assert(read({ timeout = 2.5 }))
    assert.equal(1, #gateway:requests())
  end)

  it("keep to the timeout while a server reads a large body slowly", function()
    gateway:configure({ upload_seconds = 20 })
    local item = { id = "b", tenant = "t", text = ("x"):rep(1900000) }
    expect.failure("outcome_unknown", "timeout", items:upsert_item(item, "t", { timeout = 1 }))
    assert.same({}, gateway:requests())
  end)
end)

describe("new connections #drivers", function()
  local gateway = fixtures.gateway()

  it("serve later calls after some were cancelled in their handshake", function()
    local client = tributary.cosmos_client(gateway.connection_string)
    local function read(options)
      return client:read_account(options)
    end
    gateway:configure({ handshake_seconds = 0.3 })
    local cancel = tributary.cancellation()
    local function cancelled()
      expect.failure("cancelled", "", read({ cancel = cancel }))
    end
    fixtures.together(cancelled, cancelled, function()
      tributary.sleep(0.15)
      cancel:cancel()
    end)
    for _ = 1, 3 do
      assert(tributary.all({ read, read }))
    end
  end)
end)

describe("libcurl", function()
  local gateway = fixtures.gateway()
  local READ = [[
    local client = require("tributary").cosmos_client((...))
    io.write(select(2, client:read_account()) or "trusted")
  ]]

  local function in_environment(script, ...)
    local cleared = "env -u CURL_CA_BUNDLE -u SSL_CERT_FILE -u SSL_CERT_DIR "
    return shell.check(
      cleared .. shell.command(...) .. " " .. shell.script(script, gateway.connection_string)
    )
  end

  it("trusts what the curl program would", function()
    local hashed = shell.file(shell.read(fixtures.CA_FILE), "ca.pem"):match("(.*)/")
    shell.check(shell.plain(shell.command("openssl", "rehash", hashed)))
    assert.matches("certificate was rejected", in_environment(READ, "A=1"))
    assert.equal("trusted", in_environment(READ, "SSL_CERT_FILE=" .. fixtures.CA_FILE))
    assert.equal("trusted", in_environment(READ, "CURL_CA_BUNDLE=" .. fixtures.CA_FILE))
    assert.equal("trusted", in_environment(READ, "SSL_CERT_DIR=" .. hashed))
  end)

  it("trusts a system that has a bundle and no hashed files #builds", function()
    local only = shell.file(shell.read(fixtures.CA_FILE), "ca-certificates.crt"):match("(.*)/")
    local mount = 'mount --bind "$0" /etc/ssl/certs && exec "$@"'
    assert.equal("trusted", in_environment(READ, "unshare", "-rm", "sh", "-c", mount, only))
  end)

  it("retires a connection that is idle for a minute, or five minutes old #builds", function()
    local clock = shell.file("+0")
    local script = [[
      local client, ahead = require("tributary").cosmos_client((...)), 0
      for _, pause in ipairs({ 0, 50, 70, 50, 50, 50, 50, 50, 40, 20 }) do
        ahead = ahead + pause
        local clock = io.open(os.getenv("FAKETIME_TIMESTAMP_FILE"), "w")
        assert(clock:write("+", ahead) and clock:close() and client:read_account())
      end
    ]]
    gateway:configure({ any_date = true })
    in_environment(script, "SSL_CERT_FILE=" .. fixtures.CA_FILE, fixtures.fake_clock(clock))
    local order, first = {}, nil
    for position, request in ipairs(gateway:requests()) do
      first = first or request.connection
      order[position] = request.connection - first
    end
    assert.same({ 0, 0, 1, 1, 1, 1, 1, 1, 1, 2 }, order)
  end)

  for name, command in pairs({
    ["a script"] = function()
      return shell.script(READ, gateway.connection_string)
    end,
    ["a loop"] = function()
      return shell.script(
        [[
        local tributary = require("tributary")
        local client, loop = tributary.cosmos_client((...)), tributary.loop()
        loop:spawn(client.read_account, client)
        loop:run()]],
        gateway.connection_string
      )
    end,
    ["the command"] = function()
      return shell.command(
        "env",
        "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string,
        shell.lua,
        "lua/bin/tributary",
        "list",
        "cosmos:db/items"
      )
    end,
  }) do
    it("lets Ctrl-C end " .. name .. " that waits on a silent server", function()
      gateway:script({ delay = 60, times = 9 })
      local process =
        shell.background("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 exec " .. command())
      fixtures.eventually(function()
        return gateway:most_open() == 1
      end)
      process:signal("INT")
      assert.matches("interrupted", (process:finish()))
      -- It has not waited for the attempt to time out, or there would be a second.
      assert.equal(1, #gateway:requests())
    end)
  end
end)
