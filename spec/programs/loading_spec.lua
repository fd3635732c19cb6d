local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")

local GAME_CODE = { "lease%.", "state%.states", "record%.recovery", "record%.backups" }

-- Runs `prepare` and then `use` in a fresh process. It gives the library's modules that each has loaded.
local function loaded_by(prepare, use, ...)
  local output = shell.check(shell.script(
    ([[
    local seen = {}
    local function report()
      for name in pairs(package.loaded) do
        io.write(not seen[name] and name:find("^tributary") and name .. " " or "")
        seen[name] = true
      end
      io.write("\n")
    end
    local tributary, address, connection_string = require("tributary"), ...
    %s
    report()
    %s
    report()
  ]]):format(prepare, use),
    ...
  ))
  return output:match("^(.-)\n(.-)\n$")
end

describe("the code that a program loads", function()
  local gateway = fixtures.gateway()

  it("has nothing for games, if it only keeps snapshots", function()
    local all = loaded_by(
      [[
      local TYPE = { name = "BANK.RETAIL.BALANCE.V1", reducers_hash = "h" }
      local host = assert(tributary.open(address, { types = { TYPE }, connection_string = connection_string }))
      local snapshots, store = host:snapshots(TYPE.name), host.services:get("snapshot_storage_provider")
      assert(snapshots:save("a", 1, { balance = 1 }))
      assert(snapshots:save("a", 2, { balance = 2 }))
      assert(snapshots:load("a").state.balance == 2)
      assert(store:prune(snapshots:stream("a"), {}))
      assert(store:delete_all(snapshots:stream("a")))
      assert(host:stop())]],
      "",
      "cosmos:loading/snapshots",
      gateway.connection_string
    )
    assert.matches("tributary%.state%.snapshots ", all)
    for _, name in ipairs(GAME_CODE) do
      assert.is_nil(all:match("tributary%." .. name .. "%S*"))
    end
    assert.is_nil(all:match("tributary%.feed") or all:match("tributary%.hosting%.rig"))
  end)

  it("has all that leases and transactions need before a game's first frame", function()
    local before, during = loaded_by(
      [[
      local TYPE = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { notify = true } }
      local host = assert(tributary.open(address, { types = { TYPE }, connection_string = connection_string }))
      local players, loop = host:states(TYPE.name), tributary.loop()]],
      [[
      local task = loop:spawn(function()
        local ada = assert(players:acquire("ada", { default = function() return { gold = 1 } end }))
        assert(players:update("bob", function() return { gold = 0 } end))
        assert(host:transact({ ada, players:ref("bob") }, function(_, from, to)
          from.gold, to.gold = 0, 1
        end))
        assert(players:send("bob", "thanks"))
        assert(players:backup("ada"))
        assert(host:stop())
      end)
      assert(loop:run())
      task:result()]],
      "cosmos:loading/players",
      gateway.connection_string
    )
    for _, name in ipairs(GAME_CODE) do
      assert.matches("tributary%." .. name, before)
    end
    assert.equal("", during)
  end)
end)
