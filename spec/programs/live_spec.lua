local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local http = require("socket.http")
local Nginx = require("spec.support.nginx")
local sdk = require("spec.support.sdk")
local shell = require("spec.support.shell")
local socket = require("socket")
local tributary = require("tributary")

describe("the example of server-sent events #builds", function()
  local gateway = fixtures.gateway()
  local port, log, process

  local function start(connection_string)
    port, log = Nginx.free_port(), shell.file("")
    local command = "TRIBUTARY_CONNECTION_STRING=%s examples/live/run %d >%s 2>&1 & echo $!"
    process = shell.check(command:format(shell.quote(connection_string), port, log))
    local page = fixtures.eventually(function()
      return (http.request(("http://127.0.0.1:%d/"):format(port)))
    end, 300)
    assert.matches("new EventSource", page)
  end

  after_each(function()
    shell.check("kill " .. process)
  end)

  -- As a browser would. The function gives the next event's id and data.
  local function subscribe(id)
    local connection = assert(socket.connect("127.0.0.1", port))
    connection:settimeout(30)
    connection:send(("GET /accounts/%s/events HTTP/1.1\r\nHost: localhost\r\n\r\n"):format(id))
    local function await(pattern)
      for _ = 1, 40 do
        local found = (connection:receive("*l") or error(shell.read(log))):match(pattern)
        if found then
          return found
        end
      end
      error("only heartbeats came\n" .. shell.read(log))
    end
    assert.equal("text/event-stream", await("^Content%-Type: (.*)"))
    return function()
      return { tonumber(await("^id: (.*)")), await("^data: (.*)") }
    end
  end

  it("pushes what the official SDK writes to each browser of that account", function()
    local function write(id, version, data)
      local stream =
        tributary.stream_key("BANK.RETAIL.ACCOUNT", "BANK.RETAIL.BALANCE.V1", id, "9F2C")
      sdk.write(gateway.connection_string, "mississippi", stream:at(version), data)
    end
    gateway:create_container(
      "mississippi",
      "snapshots",
      { paths = { "/snapshotPartitionKey" }, version = 2 }
    )
    write("acc-1", 4, '{"Balance":1}')
    start(Gateway.connection_string_for(gateway.http))

    local browsers, other = { subscribe("acc-1"), subscribe("acc-1") }, subscribe("acc-2")
    for _, next_event in ipairs(browsers) do
      assert.same({ 4, '{"Balance":1}' }, next_event())
    end
    gateway:call("repartition", { database = "mississippi", container = "snapshots", count = 2 })
    write("acc-1", 2, '{"Balance":0}')
    write("acc-2", 1, '{"Balance":7}')
    write("acc-1", 5, '{"Balance":0.3333333333333333333333333333}')
    for _, next_event in ipairs(browsers) do
      assert.matches('^5 {"Balance":0.333', table.concat(next_event(), " "))
    end
    assert.same({ 1, '{"Balance":7}' }, other())
    assert.not_matches("%[error%]", shell.read(log))
  end)

  it("runs with a stand-in for the host, without an account", function()
    start("")
    local next_event = subscribe("acc-1")
    local first, second = next_event(), next_event()
    assert.is_true(second[1] > first[1])
    assert.equal(('{"Balance":%d}'):format(25 * second[1]), second[2])
  end)
end)
