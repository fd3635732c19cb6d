-- The examples for game engines, in the real engines, with clients that connect as players do.
local fixtures = require("spec.support.fixtures")
local LuantiClient = require("spec.support.luanti_client")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local socket = require("socket")
local tributary = require("tributary")

local running = {}

-- Starts examples/ENGINE/run, and waits until it listens.
local function start(engine, place, connection_string)
  local port = Nginx.free_port()
  local server = shell.background(
    "exec "
      .. shell.command(
        "env",
        "TRIBUTARY_CONNECTION_STRING=" .. (connection_string or ""),
        "examples/" .. engine .. "/run",
        port,
        place
      )
  )
  server.port, server.log, running[server] = port, "", true
  function server.await(text)
    while not server.log:find(text) do
      server.log = server.log .. assert(server.read(), server.log) .. "\n"
    end
  end
  function server.stop(signal)
    running[server] = nil
    server:signal(signal or "TERM")
    local log = server.log .. server.finish()
    assert(not log:lower():find("error"), log)
  end
  server.await("istening on")
  return server
end

local function kill_servers()
  for server in pairs(running) do
    server.stop("KILL")
  end
end

describe("the Luanti mod #builds", function()
  local gateway = fixtures.gateway()
  after_each(kill_servers)

  local function join(server)
    local ada = LuantiClient.join(server.port, "ada")
    ada:await("chat", "Your inventory has arrived.")
    ada:say("/privs")
    assert.matches("interact", ada:await("chat", "shout"))
    return ada
  end

  local function pick_up(client, stack)
    client:say("/giveme " .. stack)
    client:await("inventory", "Item " .. stack)
  end

  it("keeps a player's inventory through a restart, on SQLite", function()
    local world = shell.folder()
    local server = start("luanti", world)
    pick_up(join(server), "default:mese 7")
    server.stop()

    -- Luanti may or may not call on_leaveplayer before on_shutdown. Either way the next join can thaw.
    local sql =
      "SELECT count(*) FROM user_privileges WHERE privilege IN ('interact', 'awaits_inventory')"
    assert.equal("1\n", shell.check(shell.command("sqlite3", world .. "/auth.sqlite", sql)))
    assert(os.remove(world .. "/players.sqlite")) -- Luanti's own copy
    assert(os.remove(world .. "/auth.sqlite"))
    server = start("luanti", world)
    join(server):await("inventory", "Item default:mese 7")
    server.stop()
  end)

  it("hides Luanti's old copy until the stored inventory has arrived", function()
    local world = shell.folder()
    shell.check(("mkdir -p %s/worldmods/probe"):format(world))
    shell.write(world .. "/worldmods/probe/mod.conf", "depends = tributary_inventory")
    shell.write(
      world .. "/worldmods/probe/init.lua",
      [[
      core.register_on_newplayer(function(player) player:get_inventory():add_item("main", "default:coal_lump") end)
      core.register_on_joinplayer(function(player)
        core.log("action", "is empty at the join: " .. tostring(player:get_inventory():is_empty("main")))
      end)]]
    )
    local server = start("luanti", world)
    join(server):await("inventory", "Item default:coal_lump") -- the store had none, so it is given back
    server.await("is empty at the join")
    assert.matches("is empty at the join: true", server.log)
    server.stop()
  end)

  it("hands it from server to server, and saves it when the player leaves, on Cosmos", function()
    local first = start("luanti", shell.folder(), gateway.connection_string)
    local second = start("luanti", shell.folder(), gateway.connection_string)
    pick_up(join(first), "default:mese 7")
    local there = join(second)
    there:await("inventory", "Item default:mese 7")
    -- Luanti does not resend a kick, and a client that is not reading can miss it. So see the log.
    first.await("ada [lt]")
    assert.matches("ada leaves game", first.log) -- and not "times out"
    pick_up(there, "default:torch 3")
    there:leave()
    second.await("ada leaves game")

    local INVENTORY = { name = "GAME.WORLD.INVENTORY.V1", history = false, leases = true }
    local host = assert(tributary.open("cosmos:tributary-examples/snapshots", {
      types = { INVENTORY },
      connection_string = gateway.connection_string,
    }))
    local stored = fixtures.eventually(
      function() -- an update is refused until the lease is released
        return host:states(INVENTORY.name):update("ada", function(lists)
          return lists
        end)
      end,
      5
    )
    assert.same(
      { "default:mese 7", "default:torch 3", "" },
      table.move(stored.state.main, 1, 3, 1, {})
    )
    assert(host:stop())
    first.stop()
    second.stop()
  end)
end)

describe("the LÖVE server #builds", function()
  local gateway = fixtures.gateway()
  after_each(kill_servers)

  local function connect(server)
    local connection = assert(socket.connect("127.0.0.1", server.port))
    connection:settimeout(30)
    return function(line)
      assert(connection:send(line and line .. "\n" or ""))
      local reply = assert(connection:receive())
      return tributary.json.decode(reply) or reply
    end
  end

  it("keeps a player's inventory through a restart, on SQLite", function()
    local file = shell.folder() .. "/saves.db"
    local server = start("love", file)
    local ada = connect(server)
    assert.same({ {}, { sword = 1 }, { sword = 2 } }, { ada("ada"), ada("sword"), ada("sword") })
    server.stop()

    server = start("love", file)
    assert.same({ sword = 2 }, connect(server)("ada"))
    server.stop()
  end)

  it("saves it after a Lua error", function()
    local file, port = shell.folder() .. "/saves.db", Nginx.free_port()
    local faulty = shell
      .file(shell.read("examples/love/main.lua") .. [[
        local update = love.update
        function love.update()
          update()
          local lease = inventories:held("ada")
          assert(not (lease and lease.state.sword), "a bug")
        end]], "main.lua")
      :match(".*/")
    shell.write(faulty .. "conf.lua", shell.read("examples/love/conf.lua"))
    local server = shell.background(
      shell.command(
        "env",
        "LUA_CPATH=" .. os.getenv("TRIBUTARY_SPEC_JIT_CPATH"),
        "love",
        faulty,
        "sqlite:" .. file,
        port
      )
    )
    assert.matches("Listening on", server.read())
    local ada = connect({ port = port })
    assert.same({ {}, { sword = 1 } }, { ada("ada"), ada("sword") })
    assert.matches("a bug", (server.finish()))

    server = start("love", file)
    assert.same({ sword = 1 }, connect(server)("ada"))
    server.stop()
  end)

  it("hands it from server to server, and back after the player has left, on Cosmos", function()
    local first = start("love", "", gateway.connection_string)
    local second = start("love", "", gateway.connection_string)
    local here, there = connect(first), connect(second)
    assert.same({ {}, { sword = 1 } }, { here("ada"), here("sword") })
    assert.same({ sword = 1 }, there("ada"))
    assert.equal("handed_over", here())
    assert.same({ { sword = 1, bow = 1 }, "goodbye" }, { there("bow"), there("not an item") })
    assert.same({ sword = 1, bow = 1 }, connect(first)("ada"))
    first.stop()
    second.stop()
  end)
end)
