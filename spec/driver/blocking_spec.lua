local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

describe("a plain script", function()
  local gateway = fixtures.gateway()

  it("blocks, even in a coroutine of its own", function()
    local client = tributary.cosmos_client(gateway.connection_string)
    assert.equal("gateway", coroutine.wrap(client.read_account)(client).id)
    local started = tributary.now()
    assert.is_true(tributary.sleep(0.05))
    assert.is_true(tributary.now() - started >= 0.05)
  end)

  it("goes through the proxy that it is given", function()
    local proxy = fixtures.closed_endpoint()
    local _, message = tributary
      .cosmos_client(gateway.connection_string, { proxy = proxy, retry = { max_retries = 0 } })
      :read_account()
    assert.matches(proxy:match("%d+$"), message)
    assert.same({}, gateway:requests())
  end)

  -- Only LuaJIT can call fork.
  if not fixtures.has_integers then
    it("never shares a connection with a child that it forks", function()
      shell.check("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 " .. shell.script(
        [[
        local ffi, tributary = require("ffi"), require("tributary")
        ffi.cdef("int fork(void); int wait(int *status);")
        local client, loop = tributary.cosmos_client(arg[1], { ca_file = arg[2] }), tributary.loop()
        local function both_drivers()
          local task = loop:spawn(client.read_account, client)
          assert(loop:run() and task:result() and client:read_account())
        end
        both_drivers()
        if ffi.C.fork() == 0 then
          both_drivers()
          os.exit(true, true)
        end
        ffi.C.wait(nil)
        both_drivers()
      ]],
        gateway.connection_string_for(gateway.https),
        fixtures.CA_FILE
      ))
      local order, first = {}, nil
      for position, request in ipairs(gateway:requests()) do
        first = first or request.connection
        order[position] = request.connection - first
      end
      assert.same({ 0, 0, 1, 1, 0, 0 }, order)
    end)
  end

  it("gets no global, no output and no SQLite from using Cosmos", function()
    assert.equal(
      "",
      shell.check(shell.script(
        [[
      setmetatable(_G, { __newindex = error, __index = error })
      local connection_string = ...
      assert(require("tributary").silo_builder():use_mississippi(function(runtime)
        runtime:add_cosmos_snapshot_storage_provider(connection_string)
      end):build():start())
      assert(not io.open("/proc/self/maps"):read("*a"):find("libsqlite"))
    ]],
        gateway.connection_string
      ))
    )
  end)
end)
