local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local tributary = require("tributary")

describe("a loop", function()
  local gateway = fixtures.gateway()
  local items, loop, logger, lines

  before_each(function()
    items = fixtures.container(gateway)
    gateway:put("db", "items", { id = "a", tenant = "t" })
    logger, lines = fixtures.logger()
    loop = tributary.loop({ max_in_flight = 4, logger = logger })
  end)

  local function read(options)
    return items:read_item("a", "t", options)
  end

  it("runs a task at once up to its first I/O, and gives all of its results", function()
    local reached = false
    local task = loop:spawn(function(argument)
      reached = true
      return read().id, nil, argument
    end, 7)
    assert.same({ true, false }, { reached, task:done() })
    expect.raised("invalid_operation", "not ended", function()
      task:result()
    end)
    assert.is_true(loop:run())
    assert.same({ "a", nil, 7 }, { task:result() })
  end)

  it(
    "sends upkeep's next requests while the earlier ones' jobs still wait for their turn",
    function()
      assert(read() and gateway:requests())
      local driver, seen = loop._scheduler, 0
      for _ = 1, 12 do
        driver:detach(read, true)
      end
      for _ = 1, 3000 do -- a backlog, as when a server has more to save than its budget allows
        driver:detach(function()
          if seen < 12 then
            seen = seen + #gateway:requests("GET")
            tributary.sleep(0.002, { blocking = true })
          end
        end, true)
      end
      while loop:timeout() do
        loop:step(0, { budget = 0.0001 })
      end
      assert.equal(12, seen)
    end
  )

  it("encodes a call's arguments before it yields", function()
    local item = { id = "b", tenant = "t", gold = 1 }
    local task = loop:spawn(items.upsert_item, items, item, "t")
    item.gold = 2
    loop:run()
    assert.equal(1, task:result().gold)
  end)

  it("steps without waiting for a reply, a handshake or a retry", function()
    local secure = tributary.cosmos_client(
      gateway.connection_string_for(gateway.https),
      fixtures.client_options()
    )
    gateway:script({ status = 429, delay = 0.1, headers = { ["x-ms-retry-after-ms"] = 100 } })
    local task, steps = loop:spawn(secure.read_account, secure), 0
    while loop:step(0) > 0 do
      steps = steps + 1
    end
    assert.equal("gateway", task:result().id)
    assert.is_true(steps > 200)
  end)

  it("does one piece of work in a step with no budget, and still finishes", function()
    local resumed = 0
    for _ = 1, 20 do
      loop:spawn(function()
        assert(read())
        resumed = resumed + 1
      end)
    end
    repeat
      local before = resumed
      local unfinished = loop:step(0.01, { budget = 0 })
      assert.is_true(resumed <= before + 1)
    until unfinished == 0
    assert.equal(20, resumed)
  end)

  it("puts off a kind of work whose pieces would not fit in what is left of the budget", function()
    local pieces = 0
    for _ = 1, 6 do
      loop:spawn(function()
        assert(read())
        pieces = pieces + 1
        tributary.sleep(0.03, { blocking = true })
      end)
    end
    repeat
      local before = pieces
      local unfinished = loop:step(0.1, { budget = 0.05 })
      assert.is_true(before < 2 or pieces <= before + 1)
    until unfinished == 0
    assert.equal(6, pieces)
  end)

  it("has nothing due while a task waits for the Azure CLI", function()
    local az = shell.file([[#!/bin/sh
      until [ -e "$0.go" ]; do sleep 0.01; done
      echo '{ "accessToken": "t", "expires_on": 4000000000 }']])
    shell.check(shell.plain("chmod +x " .. az))
    local task =
      loop:spawn(tributary.credentials.azure_cli({ command = az }), "s", { timeout = 600 })
    loop:step()
    local due = loop:timeout()
    shell.write(az .. ".go", "")
    assert.same({ "t", true }, { task:wait(), due > 500 })
  end)

  it("keeps to max_in_flight, and counts time in the queue against a call", function()
    gateway:script({ delay = 0.2, times = 8 })
    for _ = 1, 8 do
      loop:spawn(read)
    end
    local late = loop:spawn(
      items.upsert_item,
      items,
      { id = "b", tenant = "t" },
      "t",
      { timeout = 0.05 }
    )
    assert(loop:run())
    expect.failure("timeout", "queue", late:result())
    assert.same({ 4, 8 }, { gateway:most_open(), #gateway:requests() })
  end)

  it("wakes sleepers in order, whichever of them are cancelled", function()
    local random, woken, tasks, base = fixtures.random(5), {}, {}, tributary.now() + 0.3
    for position = 1, 200 do
      local slot = random(10)
      tasks[position] = loop:spawn(function()
        local slept = tributary.sleep(math.max(base + slot * 0.03 - tributary.now(), 0))
        woken[#woken + 1] = slept and slot
      end)
    end
    for position = 1, 200, 2 do
      tasks[position]:cancel()
    end
    assert(loop:run())
    assert.equal(100, #woken)
    for position = 2, 100 do
      assert.is_true(woken[position - 1] <= woken[position])
    end
  end)

  it("cancels a task's call, and lets the task run on", function()
    gateway:script({ delay = 5 })
    local task = loop:spawn(function()
      expect.failure("cancelled", "", read())
      expect.failure("cancelled", "", tributary.sleep(5))
      return "cleaned up"
    end)
    expect.failure("timeout", "1 of the loop's tasks", loop:run({ timeout = 0.05 }))
    task:cancel()
    assert.equal(0, loop:step())
    assert.equal("cleaned up", task:result())
  end)

  it("resumes a task that yields by itself in the next step", function()
    local turns = 0
    loop:spawn(function()
      for _ = 1, 3 do
        turns = turns + 1
        coroutine.yield()
      end
    end)
    assert.same({ 1, 2 }, { loop:step(), turns })
  end)

  it("calls on_done when a task ends or has ended, where it may do I/O", function()
    local seen = {}
    local function note(task)
      local id = read().id
      seen[#seen + 1] = task:result().id .. id
    end
    local task = loop:spawn(read):on_done(note):on_done(error)
    loop:run()
    task:on_done(note)
    loop:run()
    assert.same({ "aa", "aa" }, seen)
    assert.matches("^error: an on_done callback failed", lines[1])
  end)

  it("raises a task's error again from result, and logs only one that nobody collects", function()
    local own = {}
    local collected, kept = loop:spawn(error, own), loop:spawn(error, "kept")
    loop:spawn(error, "dropped")
    expect.propagates(own, function()
      collected:result()
    end)
    collectgarbage()
    collectgarbage()
    assert.matches("never asked for: dropped", lines[1])
    loop:close()
    assert.matches("never asked for: kept", lines[2])
    assert.same({ 2, true }, { #lines, kept:done() })
  end)

  it("raises where a task cannot yield, unless the call may block", function()
    local function inside_gsub(options)
      return (("x"):gsub("x", function()
        return read(options).id
      end))
    end
    local function inside_coroutine(options)
      return coroutine.wrap(read)(options).id
    end
    for _, place in ipairs({ inside_gsub, inside_coroutine }) do
      expect.raised("invalid_operation", "blocking = true", function()
        loop:spawn(place):result()
      end)
      assert.equal("a", loop:spawn(place, { blocking = true }):result())
    end
    expect.raised("invalid_operation", "inside a task", function()
      loop:spawn(loop.step, loop):result()
    end)
  end)

  it("ends its tasks when it is closed", function()
    gateway:script({ delay = 5, times = 4 })
    local tasks = {}
    for position = 1, 6 do
      tasks[position] = loop:spawn(read)
    end
    loop:run({ timeout = 0.05 })
    loop:close()
    for _, task in ipairs(tasks) do
      expect.failure("cancelled", "", task:result())
    end
    expect.raised("invalid_operation", "closed", function()
      loop:spawn(read)
    end)
  end)

  it("is collected, sockets and all, when it is dropped with work in flight", function()
    local function connections()
      collectgarbage()
      collectgarbage()
      return select(
        2,
        shell.read("/proc/self/net/tcp"):gsub((":%04X 01 "):format(gateway.ports.https), "")
      )
    end
    local before, cancel = connections(), tributary.cancellation()
    local witness = setmetatable({ loop }, { __mode = "v" })
    gateway:script({ delay = 5, times = 4 })
    for _ = 1, 6 do
      loop:spawn(read, { cancel = cancel })
    end
    loop:run({ timeout = 0.1 })
    assert.equal(before + 4, connections())
    loop = nil
    assert.equal(before, connections())
    assert.same({}, witness)
    cancel:cancel()
  end)

  it("leaks nothing, and says nothing, when the Lua state is closed with work in flight", function()
    gateway:script({ delay = 5, times = 8 })
    assert.equal(
      "",
      shell.check(shell.script(
        [[
      local tributary = require("tributary")
      local client, loop = tributary.cosmos_client((...)), tributary.loop({ max_in_flight = 8 })
      for _ = 1, 16 do
        loop:spawn(client.read_account, client)
      end
      assert(not loop:run({ timeout = 0.2 }))
    ]],
        gateway.connection_string
      ))
    )
  end)

  it("steps while a name is being looked up #builds", function()
    local script = shell.script(
      [[
      local tributary = require("tributary")
      local client, loop = tributary.cosmos_client((...), { allow_http = true }), tributary.loop()
      local task, marker = loop:spawn(client.read_account, client), os.getenv("HELD_LOOKUP")
      repeat
        loop:step(0.01)
      until io.open(marker) or task:done()
      for _ = 1, 10 do
        loop:step(0)
      end
      assert(not task:done())
      assert(os.remove(marker))
      loop:run()
      assert(task:result())
      io.write("answered")
    ]],
      gateway.connection_string_for("http://cosmos.test:" .. gateway.ports.http)
    )
    local environment = shell.command(
      "env",
      "no_proxy=*",
      "LD_PRELOAD=.build/spec-5.4/spec/libheld_lookup.so",
      "HELD_LOOKUP=" .. shell.folder() .. "/held"
    )
    assert.equal("answered", shell.check(environment .. " " .. script))
  end)

  it("speaks HTTP/1.1, round after round, where the server offers HTTP/2", function()
    local nginx = Nginx.start({
      listen = "ssl http2",
      server = Nginx.CERTIFICATE .. [[location / { return 200 '{"id":"$server_protocol"}'; }]],
    })
    finally(function()
      nginx:stop()
    end)
    local client =
      tributary.cosmos_client(gateway.connection_string_for("https://localhost:" .. nginx.port))
    for _ = 1, 5 do
      local first, second =
        loop:spawn(client.read_account, client), loop:spawn(client.read_account, client)
      assert.same({ "HTTP/1.1", "HTTP/1.1" }, { first:wait().id, second:wait().id })
    end
  end)

  it("closes although a task ignores its cancel, and logs that task", function()
    loop:spawn(function()
      while true do
        tributary.sleep(1)
      end
    end)
    loop:close()
    assert.matches("^error: a task had not ended.*loop_spec.lua", lines[1])
    assert.equal(0, loop:step())
  end)

  it("runs a chain of any length, by on_done or by spawn", function()
    local store, links = fixtures.store_of(fixtures.sqlite_host(":memory:")), 0
    local function by_on_done()
      links = links + 1
      return links < 1000
        and loop:spawn(store.read, store, fixtures.stream():at(1)):on_done(by_on_done)
    end
    local function by_spawn()
      links = links + 1
      return links < 2000 and loop:spawn(by_spawn)
    end
    by_on_done()
    assert.same({ true, 1000 }, { loop:run(), links })
    by_spawn()
    assert.same({ true, 2000, {} }, { loop:run(), links, lines })
  end)
end)
