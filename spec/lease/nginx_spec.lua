local games = require("spec.support.game")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYER = { name = games.PLAYER, history = false, leases = true }

-- /join acquires three players, /crowd fills the timers for 1.5 s, and /both does so at once.
-- The game changes their states without a call, so nothing but upkeep itself can bring upkeep back.
local SERVER = [[
  location / { content_by_lua_block {
    local game = package.loaded.game or {}
    package.loaded.game = game
    if ngx.var.uri == "/crowd" or ngx.var.uri == "/both" then
      for _ = 1, 300 do
        ngx.timer.at(0, function() ngx.sleep(1.5) end)
      end
      ngx.sleep(0.05)
    end
    if ngx.var.uri == "/join" or ngx.var.uri == "/both" then
      local name, leases = "GAME.WORLD.PLAYER.V1", { duration = 0.6, autosave = 0.1 }
      local types = { { name = name, history = false, leases = leases } }
      local players = assert(require("tributary").open(%q, { types = types })):states(name)
      for number = 1, 3 do
        game[number] = assert(players:acquire("p" .. number))
      end
    end
    for _, lease in ipairs(game) do
      lease.state = { gold = tonumber(ngx.var.arg_gold) }
    end
  } }]]

for shortage, connections in pairs({ ["running timers"] = 4096, connections = 64 }) do
  describe("an nginx worker that runs out of " .. shortage .. " #once", function()
    local nginx, host, master

    local function is_running()
      local file = io.open(nginx.prefix .. "/nginx.pid")
      return file ~= nil and file:close()
    end

    before_each(function()
      local store = "sqlite:" .. shell.folder() .. "/game.db"
      host = assert(tributary.open(store, { types = { PLAYER } }))
      nginx = Nginx.prepare({ server = SERVER:format(store) })
      local path = nginx.prefix .. "/nginx.conf"
      shell.write(path, (shell.read(path):gsub("(worker_connections) %d+", "%1 " .. connections)))
      shell.check(nginx.command)
      master = games.eventually(function()
        return is_running() and shell.read(nginx.prefix .. "/nginx.pid"):match("%d+")
      end)
    end)

    after_each(function()
      if is_running() then
        nginx:stop()
      end
      host:stop()
    end)

    local function all_have(gold)
      for number = 1, 3 do
        local record = host:states(PLAYER.name):load("p" .. number)
        if not record or record.state.gold ~= gold then
          return false
        end
      end
      return true
    end

    local function expect_upkeep()
      tributary.sleep(1.7)
      assert.matches("are not enough", nginx:log())
      nginx:get("/play?gold=2")
      games.eventually(function()
        return all_have(2)
      end)
      nginx:get("/play?gold=3")
      shell.check(shell.plain("kill -QUIT " .. master))
      games.eventually(function()
        return not is_running()
      end)
      assert.is_true(all_have(3))
    end

    it("during the first join saves its players afterwards, and quits gracefully", function()
      nginx:get("/both?gold=1")
      expect_upkeep()
    end)

    it("while it holds players saves them afterwards, and quits gracefully", function()
      nginx:get("/join?gold=1")
      games.eventually(function()
        return all_have(1)
      end)
      nginx:get("/crowd?gold=1")
      expect_upkeep()
    end)
  end)
end

describe("an nginx worker that quits while its store is down #once", function()
  it("backs off between its tries, and tells the game of the loss", function()
    local nginx = Nginx.start({
      server = [[location / { content_by_lua_block {
        local tributary, name = require("tributary"), "GAME.WORLD.PLAYER.V1"
        local types = { { name = name, history = false, leases = { duration = 1 } } }
        local host = tributary.open("sqlite::memory:", { types = types })
        local lease = host:states(name):acquire("p", {
          on_lost = function(_, reason, failure) ngx.log(ngx.ERR, "lost: ", reason, " ", failure.reason) end,
        })
        lease.state = { gold = 5 }
        host.services:get("snapshot_storage_provider").write = function()
          ngx.log(ngx.ERR, "a try")
          return tributary.failure("unavailable", "it is down")
        end
      } }]],
    })
    nginx:get("/")
    nginx:stop("QUIT")
    local _, tries = nginx:log():gsub("a try", "")
    assert.is_true(tries > 1 and tries < 30, tries)
    assert.matches("lost: released unsaved", nginx:log())
  end)
end)
