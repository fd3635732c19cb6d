local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local POSTER = [[
  local connection_string, database, way = ...
  local sessions = require("tributary").cosmos_client(connection_string):container(database, "chat")
  local accepted = 0
  for _ = 1, 50 do
    accepted = accepted + (require("spec.support.chat")[way](sessions) and 1 or 0)
  end
  print(accepted)
]]

local function eight(command)
  return shell.together({ command, command, command, command, command, command, command, command })
end

for _, server in ipairs({ "the strict gateway", "the local Cosmos server" }) do
  describe(
    "eight processes that make 400 attempts on a chat limited to 100, on " .. server,
    function()
      local gateway = fixtures.gateway()

      local function race(way)
        local connection_string = Gateway.connection_string_for(
          server:find("local") and os.getenv("TRIBUTARY_SPEC_HTTP") or gateway.http
        )
        local client, database = tributary.cosmos_client(connection_string), fixtures.unique_name()
        assert(client:create_database_if_not_exists(database))
        local sessions = assert(client:create_container_if_not_exists(database, "chat", "/tenant"))
        assert(sessions:create_item({ id = "chat", tenant = "t", count = 0 }, "t"))
        local accepted = 0
        for _, output in ipairs(eight(shell.script(POSTER, connection_string, database, way))) do
          accepted = accepted + tonumber(output)
        end
        return accepted, sessions:read_item("chat", "t").count
      end

      it("get exactly 100 in by update_item", function()
        assert.same({ 100, 100 }, { race("update") })
      end)

      it("get exactly 100 in by conditional patch", function()
        assert.same({ 100, 100 }, { race("patch") })
      end)
    end
  )
end

describe("two callers that have both read before either writes #drivers", function()
  local gateway = fixtures.gateway()

  local function race(post)
    local sessions, readers = fixtures.container(gateway), 0
    assert(sessions:create_item({ id = "chat", tenant = "t", count = 0 }, "t"))
    local function add_one(session)
      readers = readers + 1
      fixtures.eventually(function()
        return readers >= 2
      end)
      return fixtures.merge(session, { count = session.count + 1 })
    end
    local function caller()
      return post(sessions, add_one)
    end
    fixtures.together(caller, caller)
    return sessions:read_item("chat", "t").count
  end

  it("lose an update by blind overwrites", function()
    assert.equal(
      1,
      race(function(sessions, add_one)
        return sessions:upsert_item(add_one(sessions:read_item("chat", "t")), "t")
      end)
    )
  end)

  it("lose none by update_item", function()
    assert.equal(
      2,
      race(function(sessions, add_one)
        return sessions:update_item("chat", "t", add_one)
      end)
    )
  end)
end)

describe("eight processes that start on one new SQLite file", function()
  it("lose none of 400 updates", function()
    local last = 0
    for _, output in
      ipairs(eight(shell.script(
        [[
      local path = ...
      local silo = require("tributary").silo_builder():use_mississippi(function(runtime)
        runtime:add_sqlite_snapshot_storage_provider(path)
        runtime:add_snapshot_type({ name = "A.B.C.V1", brook_name = "B", history = false })
      end)
      local host, record = silo:build(), nil
      assert(host:start())
      for _ = 1, 50 do
        record = assert(host:states("A.B.C.V1"):update("counter", function(count)
          return (count or 0) + 1
        end, { max_attempts = 1000, timeout = 120 }))
      end
      print(record.state)
    ]],
        shell.folder() .. "/shared.db"
      )))
    do
      last = math.max(last, tonumber(output))
    end
    assert.equal(400, last)
  end)
end)
