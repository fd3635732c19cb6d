local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local KILLS = tonumber(os.getenv("TRIBUTARY_SPEC_KILLS")) or 20

-- Each task counts up in a snapshot of its own, and prints each number once it is acknowledged.
local SERVER = [[
  local tributary, path, name = require("tributary"), ...
  local loop = tributary.loop()
  local store = assert(loop:spawn(tributary.open, "sqlite:" .. path):wait()).services:get("snapshot_storage_provider")
  io.stdout:setvbuf("line")
  for slot = 1, 16 do
    loop:spawn(function()
      local key = tributary.stream_key("B", "N", name, "H"):at(slot)
      local stored = store:read(key)
      local etag, first = stored and stored.etag, stored and stored.data:match("%d+") + 1 or 1
      for number = first, first + 10000 do
        local data = ("%d;"):format(number):rep(slot * 200)
        etag = assert(store:write(key, { data = data }, { if_match = etag, if_absent = not etag or nil }))
        io.write(("%s %d %d\n"):format(name, slot, number))
      end
    end):on_done(function(task) print(pcall(task.result, task)) end)
  end
  loop:run({ timeout = 60 })
]]

describe("two servers that write one SQLite file on their loops #once", function()
  it("lose no acknowledged write when they are killed", function()
    local path, random, checked = shell.folder() .. "/game.db", fixtures.random(25), 0
    local script = shell.file(SERVER, "server.lua")
    for _ = 1, KILLS / 2 do
      local servers, lines = {}, {}
      for position, name in ipairs({ "a", "b" }) do
        servers[position] =
          shell.background("exec " .. shell.command(shell.lua, script, path, name))
      end
      for position, server in ipairs(servers) do
        lines[position] = server:read() .. "\n"
      end
      for position, server in ipairs(servers) do
        tributary.sleep(random(40) / 1000)
        server:signal("KILL")
        lines[position] = lines[position] .. server:finish()
      end

      local acknowledged = {}
      for line in table.concat(lines):gmatch("(.-)\n") do
        local place, number = line:match("^(%a %d+) (%d+)$")
        acknowledged[assert(place, line)], checked = tonumber(number), checked + 1
      end
      -- It owes no checkpoint, so the next servers find the log as the kill left it.
      local host = assert(tributary.open("sqlite:" .. path, { read_only = true }))
      for place, number in pairs(acknowledged) do
        local name, slot = place:sub(1, 1), tonumber(place:sub(3))
        local key = tributary.stream_key("B", "N", name, "H"):at(slot)
        local data = host.services:get("snapshot_storage_provider"):read(key).data
        local stored = tonumber(data:match("%d+"))
        assert.is_true(stored == number or stored == number + 1, place)
        assert.is_true(data == (stored .. ";"):rep(slot * 200), place)
      end
      assert(host:stop())
    end
    assert.equal(
      "ok\n",
      shell.check(shell.plain(shell.command("sqlite3", path, "PRAGMA integrity_check")))
    )
    io.write(("# %d kills, %d acknowledged writes\n"):format(KILLS, checked))
  end)
end)
