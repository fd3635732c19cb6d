-- What is particular to nginx. The specs tagged #drivers also run inside it.
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")

local PRELUDE = [[
  local tributary = require("tributary")
  local app = { tributary = tributary }
  package.loaded.app = app
  function app.client(connection_string, options)
    return assert(tributary.cosmos_client(connection_string, options))
  end
  function app.host(add_provider)
    local host = tributary.silo_builder():use_mississippi(function(runtime)
      add_provider(runtime)
      runtime:add_snapshot_type({ name = "A.B.C.V1", brook_name = "B", history = false })
    end):build()
    assert(host:start())
    return host:states("A.B.C.V1")
  end
  function app.count(states, options)
    return assert(states:update("counter", function(count) return (count or 0) + 1 end, options)).state
  end
]]

describe("inside nginx #once", function()
  local gateway = fixtures.gateway()
  local nginx

  -- `init` and `content` are Lua, in which $cosmos stands for a connection string.
  local function start(parts)
    local strings = {
      cosmos = ("%q"):format(gateway.connection_string),
    }
    local function lua(code)
      return (("local app = require('app') " .. (code or "")):gsub("%$(%a+)", strings))
    end
    nginx = Nginx.start({
      main = ("worker_processes %d;"):format(parts.workers or 1),
      listen = "reuseport",
      http = ("%s init_by_lua_block { %s %s } init_worker_by_lua_block { %s }"):format(
        parts.http or Nginx.directives_for(gateway),
        PRELUDE,
        lua(parts.init),
        lua(parts.init_worker)
      ),
      server = ("location / { content_by_lua_block { %s } log_by_lua_block { %s } }"):format(
        lua(parts.content),
        lua(parts.log)
      ),
    })
  end

  after_each(function()
    nginx:stop()
    assert.not_matches("%[alert%]", nginx:log())
  end)

  it("one worker has 32 slow requests open at once", function()
    start({
      init = "app.shared = app.client($cosmos)",
      content = "ngx.print(assert(app.shared:read_account()).id)",
    })
    gateway:script({ delay = 1, times = 32 })
    assert.equal(("gateway"):rep(32), table.concat(nginx:get_together("/", 32)))
    assert.equal(32, gateway:most_open())
  end)

  for _, way in ipairs({ "update", "patch" }) do
    it("four workers hold the chat limit exactly, by " .. way, function()
      fixtures.container(gateway)
      gateway:put("db", "items", { id = "chat", tenant = "t", count = 0 })
      start({
        workers = 4,
        init = "app.chat, app.items = require('spec.support.chat'), app.client($cosmos):container('db', 'items')",
        content = ("ngx.print(ngx.worker.id(), app.chat.%s(app.items) and '+' or '-')"):format(way),
      })
      local replies = ""
      for _ = 1, 20 do
        replies = replies .. table.concat(nginx:get_together("/", 20))
      end
      assert.same({ 100, 300, 100 }, {
        select(2, replies:gsub("%+", "")),
        select(2, replies:gsub("%-", "")),
        gateway:items("db", "items")[1].count,
      })
      assert.is_truthy(
        replies:find("0") and replies:find("1") and replies:find("2") and replies:find("3")
      )
    end)
  end

  it(
    "a host built in the master serves init_worker, timers and requests, on connections of their own",
    function()
      start({
        workers = 2,
        init = "app.states = app.host(function(runtime) runtime:add_cosmos_snapshot_storage_provider($cosmos) end)",
        init_worker = [[
        app.count(app.states, { max_attempts = 50 })
        ngx.timer.at(0, function() app.count(app.states, { max_attempts = 50 }) end)]],
        content = [[
        for _ = 1, 500 do
          if app.states:load("counter").state >= 4 then break end
          ngx.sleep(0.01)
        end
        ngx.print(app.count(app.states))]],
      })
      local of_master = {}
      assert.equal("5", nginx:get("/"))
      for _, request in ipairs(gateway:requests()) do
        assert.is_nil(of_master[request.connection])
        of_master[request.connection] = not request.path:find("/docs") or nil
      end
    end
  )

  it("workers lose no update to a SQLite file that the master opened, in any phase", function()
    local path = shell.folder() .. "/shared.db"
    start({
      workers = 4,
      init = ("app.states = app.host(function(runtime) runtime:add_sqlite_snapshot_storage_provider(%q) end) app.count(app.states)"):format(
        path
      ),
      content = "ngx.print(app.count(app.states, { max_attempts = 1000 }))",
      log = "assert(app.states:load('counter'))",
    })
    assert.not_matches(
      "shared.db",
      shell.check(shell.plain(("ls -l /proc/$(cat %s/nginx.pid)/fd"):format(nginx.prefix)))
    )
    nginx:get_together("/", 100)
    assert.equal("102", nginx:get("/"))
    assert.not_matches("%[error%]", nginx:log())
  end)

  it("workers read each other's writes through a shared dictionary", function()
    gateway:configure({ stale_reads = true })
    fixtures.container(gateway)
    start({
      workers = 4,
      http = Nginx.directives_for(gateway) .. "lua_shared_dict sessions 1m;",
      init = "app.items = app.client($cosmos, { session_store = ngx.shared.sessions }):container('db', 'items')",
      content = [[
        local last = assert(app.items:read_item("a", "t") or { count = 0 })
        ngx.print(assert(app.items:upsert_item({ id = "a", tenant = "t", count = last.count + 1 }, "t")).count)]],
    })
    for count = 1, 30 do
      assert.equal(tostring(count), nginx:get("/"))
    end
  end)

  it("a phase without cosockets raises, and logs why, unless the call may block", function()
    start({
      init = "app.shared = app.client($cosmos)",
      content = "ngx.print(select(2, pcall(string.gsub, 'x', 'x', function() app.shared:read_account() end)).code)",
      log = [[
        ngx.log(ngx.WARN, "blocked for ", app.shared:read_account({ blocking = true }).id)
        app.shared:read_account()]],
    })
    assert.equal("invalid_operation", nginx:get("/"))
    nginx:get("/")
    assert.matches("blocked for gateway", nginx:log())
    assert.matches(
      "tributary: invalid_operation: nginx has no cosockets in the log phase",
      nginx:log()
    )
  end)

  for directive, http in pairs({
    resolver = function()
      return ""
    end,
    lua_ssl_trusted_certificate = function()
      return Nginx.directives_for(gateway):match("^[^;]*;")
    end,
  }) do
    it("a missing " .. directive .. " is named", function()
      start({
        http = http(),
        content = "ngx.print((select(2, app.client($cosmos):read_account())))",
      })
      assert.matches("`" .. directive .. "`", nginx:get("/"), 1, true)
    end)
  end

  it("libcurl has its own CA file for the init phases, and a proxy is refused", function()
    start({
      http = Nginx.directives_for(gateway),
      init = ("app.shared = app.client($cosmos, { blocking_ca_file = %q }) assert(app.shared:read_account())"):format(
        fixtures.CA_FILE
      ),
      content = [[
        assert(app.shared:read_account())
        ngx.print((select(2, app.client($cosmos, { proxy = "http://127.0.0.1:1" }):read_account())))]],
    })
    assert.matches("^configuration: .*`proxy`", nginx:get("/"))
  end)

  it("the default logger is the error log", function()
    start({
      content = "app.tributary.silo_builder():build().services:get('logger'):warn('take\\nnote')",
    })
    nginx:get("/")
    assert.matches("%[warn%].*tributary: take note", nginx:log())
  end)
end)
