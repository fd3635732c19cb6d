-- Callers that nginx kills, and waits that its own timeouts do not cover.
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local socket = require("socket")

describe("inside nginx #once", function()
  local gateway = fixtures.gateway()
  local nginx

  -- `/run` calls app.run. `/kill` does so in a thread, and kills that after a moment.
  local function start(code, parts)
    nginx = Nginx.start(fixtures.merge({
      http = Nginx.directives_for(gateway),
      server = ([[
        lua_check_client_abort on;
        location / { content_by_lua_block {
          if not package.loaded.app then
            local tributary, app, cosmos, endpoint = require("tributary"), {}, %q, %q
            package.loaded.app = app
            %s
          end
          local run = require("app").run
          if ngx.var.uri == "/run" then return ngx.print(run()) end
          local thread = ngx.thread.spawn(run)
          ngx.sleep(0.3)
          ngx.print(ngx.thread.kill(thread) and "killed")
        } }]]):format(gateway.connection_string, gateway.https, code),
    }, parts))
  end

  local ENDINGS = {
    killed = function()
      assert.equal("killed", nginx:get("/kill"))
    end,
    aborted = function()
      local client = assert(socket.connect("127.0.0.1", nginx.port))
      client:send("GET /run HTTP/1.0\r\n\r\n")
      socket.sleep(0.3)
      client:close()
    end,
  }

  local function stored_header()
    local core = require("tributary.core")
    local data = require("mime").unb64(gateway:items("db", "saves")[1].data)
    return core.json.decode(core.frame.read(data).header)
  end

  after_each(function()
    nginx:stop()
    assert.not_matches("%[alert%]", nginx:log())
    assert.not_matches("%[crit%]", nginx:log())
    assert.not_matches("%.lua:%d+:", nginx:log())
  end)

  it("a killed call that has a cancel token leaves nothing behind", function()
    start(
      [[
      local client = tributary.cosmos_client(cosmos)
      function app.run() return client:read_account({ cancel = tributary.cancellation() }) end]]
    )
    gateway:script({ delay = 60, times = 9 })
    ENDINGS.killed()
    assert.equal(1, #gateway:requests())
    assert.not_matches("timed out", nginx:log())
  end)

  it("a request ends whose killed thread had finished a part of its work side by side", function()
    start([[
      local function both(seconds)
        return tributary.all({ function() return seconds and tributary.sleep(seconds) end, os.time })
      end
      function app.run()
        if ngx.var.uri == "/kill" then return both(0.5) end
        return ngx.thread.kill(ngx.thread.spawn(both)) and "killed at once"
      end]])
    ENDINGS.killed()
    assert.equal("killed at once", nginx:get("/run"))
  end)

  it("ten thousand functions run side by side", function()
    start([[
      local calls = {}
      for position = 1, 10000 do calls[position] = function() return tributary.sleep(0.01) end end
      function app.run() return #tributary.all(calls, { concurrency = #calls }) end]])
    assert.equal("10000", nginx:get("/run"))
  end)

  it(
    "those who wait for a token, or for a reply beside a cancel token, wake only for news",
    function()
      gateway:configure({ tokens = { "type=aad&ver=1.0&sig=token" } })
      start([[
      local Semaphore, calls, timeouts = require("ngx.semaphore"), {}, 0
      local wait = Semaphore.wait
      function Semaphore.wait(semaphore, seconds)
        timeouts = timeouts + (wait(semaphore, seconds) and 0 or 1)
      end
      local client = tributary.cosmos_client({ endpoint = endpoint, token_provider = function()
        ngx.sleep(0.6)
        return "token", 3600
      end })
      for position = 1, 20 do
        calls[position] = function() return client:read_account({ cancel = tributary.cancellation() }) end
      end
      function app.run() return #assert(tributary.all(calls)) .. " " .. timeouts end]])
      gateway:script({ delay = 0.3, times = 20 })
      assert.equal("20 0", nginx:get("/run"))
    end
  )

  for ending, finish in pairs(ENDINGS) do
    it("another call gets the token that was asked for by one that is " .. ending, function()
      gateway:configure({ tokens = { "type=aad&ver=1.0&sig=token-1" } })
      start([[
        local asked = 0
        local client = tributary.cosmos_client({ endpoint = endpoint, token_provider = function()
          asked = asked + 1
          ngx.sleep(0.6)
          return "token-" .. asked, 3600
        end })
        function app.run() return assert(client:read_account({ timeout = 5 })).id end]])
      local client = assert(socket.connect("127.0.0.1", nginx.port))
      finish()
      client:send("GET /run HTTP/1.0\r\n\r\n")
      assert.matches("gateway$", client:receive("*a"))
    end)

    it("another call starts the host when the first is " .. ending, function()
      start(
        [[
        local events = {}
        local host = tributary.silo_builder():use_mississippi(function(runtime)
          runtime:configure_silo(function(staged)
            staged.services:add_hosted_service(function()
              return { start = function() events[#events + 1] = "start" end,
                       stop = function() events[#events + 1] = "stop" end }
            end)
          end)
          runtime:add_cosmos_snapshot_storage_provider(cosmos)
        end):build()
        function app.run() return assert(host:start({ timeout = 5 })) and table.concat(events, " ") end]]
      )
      gateway:script({ delay = 60 })
      finish()
      assert.equal("start stop start", nginx:get("/run"))
    end)

    for action, code in pairs({
      updates = [[players:update("p", function() return { gold = 1 } end, { timeout = 5 })]],
      acquires = [[players:acquire("p", { timeout = 5 }):release()]],
    }) do
      it(("another call %s a player when the first is %s"):format(action, ending), function()
        start(([[
          local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { duration = 1 } }
          local host = tributary.open("cosmos:db/saves", { types = { PLAYER }, connection_string = cosmos })
          local players = host:states(PLAYER.name)
          function app.run() return assert(%s) and "done" end]]):format(code))
        assert.equal("done", nginx:get("/run"))
        gateway:script({ method = "PUT", delay = 60 })
        finish()
        socket.sleep(0.2) -- until nginx has seen the client go
        assert.equal("done", nginx:get("/run"))
      end)
    end

    for left, preparation in pairs({
      lease = [[assert(players:update("p", function() return {} end))]],
      request = [[assert(open():acquire("p"))]],
    }) do
      it(("an acquire that is %s withdraws its %s"):format(ending, left), function()
        start(
          ([[
          local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { duration = 6000 } }
          local function open()
            return tributary.open("cosmos:db/saves", { types = { PLAYER }, connection_string = cosmos }):states(PLAYER.name)
          end
          local players = open()
          %s
          function app.run() return ngx.var.args or players:acquire("p") end]]):format(
            preparation
          )
        )
        assert.equal("ready", nginx:get("/run?ready"))
        local before = stored_header()
        gateway:script({ method = "PUT", trickle = 60 })
        finish()
        fixtures.eventually(function()
          return stored_header().writes == before.writes + 2
        end)
        local after = stored_header().lease
        if left == "request" then -- a doubt stays in its place, which asks nobody to let go
          assert.is_string(after.doubt)
          after.doubt = nil
        end
        assert.same(before.lease, after)
      end)
    end

    for action, code in pairs({
      save = [[a.state.gold = 1 return a:save()]],
      once = [[return a:once("order", function(player) player.gold = player.gold + 1 end)]],
      release = [[a.state.gold = 1 return a:release()]],
      gift = [[a.state.gold = 1 return a:send("b", "hello")]],
      trade = [[a.state.gold, b.state.gold = 1, -1 return host:save_together({ a, b })]],
    }) do
      it(("a lease's %s is completed after its caller is %s"):format(action, ending), function()
        start(([[
          local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { duration = 6000 },
            default = function() return { gold = 0 } end }
          local host = tributary.open("cosmos:db/saves", { types = { PLAYER }, connection_string = cosmos })
          local players = host:states(PLAYER.name)
          local a, b = players:acquire("a"), players:acquire("b")
          function app.run()
            if ngx.var.args == "release" then
              assert(a:release())
              assert(b:release())
              return players:load("a").state.gold
            end
            if ngx.var.args then return ngx.var.args end
            %s
          end]]):format(code))
        assert.equal("ready", nginx:get("/run?ready"))
        local commit = (action == "gift" or action == "trade") and 1 or 0
        gateway:script({ method = "PUT", skip = commit, trickle = 60 })
        finish()
        socket.sleep(0.2) -- until nginx has seen the client go
        assert.equal("1", nginx:get("/run?release"))
      end)
    end
  end

  it("a worker goes on while another process holds a SQLite file's write lock", function()
    local path = shell.folder() .. "/game.db"
    start(
      ([[
      local store = tributary.open("sqlite:%s").services:get("snapshot_storage_provider")
      local key = tributary.stream_key("B", "N", "E", "H"):at(1)
      function app.run() return assert(store:write(key, { data = "" })) and "written" end]]):format(
        path
      )
    )
    assert.equal("written", nginx:get("/run"))
    local holder = io.popen(shell.plain(shell.command("sqlite3", path)), "w")
    holder:write(("BEGIN IMMEDIATE;\n.shell touch %s.locked\n"):format(path))
    holder:flush()
    shell.check(shell.plain(("until [ -e %s.locked ]; do sleep 0.01; done"):format(path)))
    ENDINGS.killed() -- which a stalled worker could not do
    holder:close()
    assert.equal("written", nginx:get("/run"))
  end)

  it("the idle connections of a retired pool are closed", function()
    start([[
      local client, calls = tributary.cosmos_client(cosmos), {}
      for position = 1, 20 do calls[position] = function() return client:read_account() end end
      function app.run()
        assert(tributary.all(calls) and client:read_account())
        local count = 0
        for _ in require("lfs").dir("/proc/self/fd") do count = count + 1 end
        return count
      end]])
    local before = tonumber((nginx:get("/run")))
    for _ = 1, 10 do
      gateway:script({ drop = "before" })
      assert.is_true(tonumber((nginx:get("/run"))) <= before + 20)
    end
  end)

  it("a call keeps to its timeout while the resolver never answers", function()
    local silent = socket.udp()
    assert(silent:setsockname("127.0.0.1", 0))
    start(
      [[function app.run() return (select(2, tributary.cosmos_client(cosmos):read_account({ timeout = 1 }))) end]],
      {
        http = ("resolver 127.0.0.1:%d; resolver_timeout 600s;"):format(
          select(2, silent:getsockname())
        ),
      }
    )
    assert.matches("^timeout: ", nginx:get("/run"))
    silent:close()
  end)

  it("a certificate is rejected even in a handshake that never waits #builds", function()
    start(
      [[function app.run()
        local _, _, failure = tributary.cosmos_client(cosmos):read_account()
        return failure.reason .. " " .. failure.attempts
      end]],
      {
        http = Nginx.directives_for(gateway):match("^[^;]*;"),
        prefix = "LD_PRELOAD=$PWD/.build/spec-5.4/spec/libprompt_peer.so ",
      }
    )
    assert.equal("certificate 1", nginx:get("/run"))
  end)

  it("a connection is retired before it can have been idle for four minutes #builds", function()
    local clock = shell.file("+0")
    gateway:configure({ any_date = true })
    start(
      [[function app.run() return assert(tributary.cosmos_client(cosmos):read_account()).id end]],
      {
        http = Nginx.directives_for(gateway) .. "lua_socket_keepalive_timeout 1h;",
        prefix = shell.command("env", fixtures.fake_clock(clock)) .. " ",
      }
    )
    nginx:get("/run")
    shell.write(clock, "+201")
    nginx:get("/run")
    local requests = gateway:requests()
    assert.not_equal(requests[1].connection, requests[2].connection)
  end)
end)
