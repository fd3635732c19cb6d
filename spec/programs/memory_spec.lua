local canned = require("spec.support.canned")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")

local WORKER = [[
  local memory, tributary = require("spec.support.memory"), require("tributary")
  local connection_string, stream, driver = ...
  local host = tributary.silo_builder():use_mississippi(function(runtime)
    runtime:add_cosmos_snapshot_storage_provider(connection_string, { database_id = "bench", container_id = "bytes-1024" })
  end):build()
  local store, loop = host.services:get("snapshot_storage_provider"), tributary.loop()
  stream = tributary.parse_stream_key(stream)

  local function ten_operations()
    for _ = 1, 4 do
      assert(store:write(stream:at(1), (assert(store:read(stream:at(1))))))
    end
    assert(select(3, store:read(stream:at(1), { timeout = 0 })).code == "timeout")
    assert(select(3, store:write(stream:at(1), { data = "", data_content_type = "\255" })).code == "argument")
  end
  local function resident_after(operations)
    for _ = 1, operations / 10 do
      if driver == "loop" then
        local task = loop:spawn(ten_operations)
        assert(loop:run())
        task:result()
      else
        ten_operations()
      end
    end
    return memory("VmRSS")
  end
  print(resident_after(20000), resident_after(180000))
]]

-- A sanitizer holds on to freed memory, so this needs the ordinary build.
describe("resident memory #builds", function()
  local gateway, server = fixtures.gateway(), nil

  lazy_setup(function()
    server = canned.start({ 1024 })
  end)

  lazy_teardown(function()
    server:stop()
  end)

  it("does not wait for the collector to free what was encoded", function()
    local memory, tributary = require("spec.support.memory"), require("tributary")
    local items = tributary.cosmos_client(server.connection_string):container("bench", "items")
    local text, before = ("x"):rep(1024 * 1024), memory("VmRSS")
    collectgarbage("stop")
    finally(function()
      collectgarbage("restart")
    end)
    for _ = 1, 100 do
      items:patch_item("a", "t", { tributary.patch.set("/text", text) }, { timeout = 0 })
      tributary.json.encode({ text, print })
    end
    assert.is_true(memory("VmRSS") - before < 20 * 1024)
  end)

  it("grows by less than 2 KB of garbage for each check of a lease", function()
    local tributary, PLAYER = require("tributary"), { name = "A.B.C.V1", history = false }
    PLAYER.leases = { duration = 0.03, autosave = 600 }
    local host = assert(
      tributary.open(
        "cosmos:db/saves",
        { types = { PLAYER }, connection_string = gateway.connection_string }
      )
    )
    local loop, client =
      tributary.loop(),
      host.services:get_keyed(
        "cosmos_client",
        tributary.snapshot_cosmos_defaults.cosmos_client_service_key
      )
    loop
      :spawn(function()
        assert(host:states(PLAYER.name):acquire("p"))
      end)
      :wait()
    collectgarbage("stop")
    finally(function()
      collectgarbage("restart")
      host:stop()
    end)
    local kilobytes, operations = collectgarbage("count"), client:stats().operations
    loop:spawn(tributary.sleep, 1):wait()
    kilobytes = collectgarbage("count") - kilobytes
    assert.is_true(kilobytes / (client:stats().operations - operations) < 2, kilobytes)
  end)

  for _, driver in ipairs({ "blocking", "loop" }) do
    it("is flat over 200,000 operations on the " .. driver .. " driver", function()
      local early, late = shell
        .check(shell.script(WORKER, server.connection_string, canned.STREAM, driver))
        :match("(%d+)\t(%d+)")
      io.stdout:write(
        ("# %s: %d KiB after 20,000 operations, %d KiB after 200,000\n"):format(driver, early, late)
      )
      assert.is_true(late - early < 512)
    end)
  end
end)
