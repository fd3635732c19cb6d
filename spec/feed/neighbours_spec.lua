-- Feeds and followers beside the rest: providers, wrappers, outages, the command and nginx.
local expect = require("spec.support.expect")
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local eventually, set = fixtures.eventually, feeds.set

local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false }

describe("a feed", function()
  it("is refused on a custom provider, which can still keep a follower's positions", function()
    local custom = hosts.on_provider(hosts.custom_provider(), { PLAYER })
    local players = custom:states(PLAYER.name)
    expect.raised("invalid_operation", "need a built-in provider", function()
      players:changes()
    end)
    expect.raised("invalid_operation", "'custom' is neither", function()
      players:follow(print)
    end)

    local host, sink = tributary.open("sqlite::memory:", { types = { PLAYER } }), feeds.sink()
    players = host:states(PLAYER.name)
    for gold = 1, 2 do
      set(players, "p" .. gold, gold)
      local options = { name = "n", from = "beginning", checkpoints = custom }
      local follower = assert(players:follow(sink.handler, options))
      assert(follower:caught_up() and follower:stop())
    end
    assert.same({ { p1 = 1, p2 = 2 }, 2 }, { sink.gold, sink.rows })
  end)

  it("goes through a wrapper's decode_change", function()
    local function reversed(envelope, ...)
      return envelope and fixtures.merge(
        fixtures.merge({}, envelope),
        { data = envelope.data:reverse() }
      ),
        ...
    end
    local host = fixtures.sqlite_host(":memory:", function(runtime)
      runtime:add_snapshot_type(PLAYER):configure_silo(function(staged)
        staged.services:decorate("snapshot_storage_provider", function(inner)
          return setmetatable({
            write = function(_, key, envelope, options)
              return inner:write(key, reversed(envelope), options)
            end,
            read = function(_, ...)
              return reversed(inner:read(...))
            end,
          }, { __index = inner })
        end)
      end)
    end)
    local wrapper, players, sink = fixtures.store_of(host), host:states(PLAYER.name), feeds.sink()
    set(players, "ada", 1)
    expect.failure("corrupt", "does not decode", players:changes({ from = "beginning" }):page())
    function wrapper.decode_change(_, envelope)
      return reversed(envelope)
    end
    assert(assert(players:follow(sink.handler, { name = "n", from = "beginning" })):caught_up())
    assert.same({ ada = 1 }, sink.gold)
    assert.equal('{"gold":1}', wrapper:changes(nil, { from = "beginning" }):page()[1].data)
    assert(host:stop())
  end)

  it("is not loaded by a program that never asks for one", function()
    shell.check(
      shell.script(
        [[
      local host = require("tributary").open("sqlite::memory:", { types = { { name = "A.B.C.V1", history = false, leases = true } } })
      assert(host:states("A.B.C.V1"):acquire("p") and host:stop())
      for name in pairs(package.loaded) do assert(not name:find("^tributary.*feed"), name) end]]
      )
    )
  end)
end)

describe("a follower #drivers", function()
  it(
    "says that its store is out, and goes on afterwards",
    hosts.attended(function()
      local logger, lines = fixtures.logger()
      local host = tributary.open("sqlite::memory:", { types = { PLAYER }, logger = logger })
      local rig, sink = tributary.rig(host), feeds.sink()
      local options = { name = "n", interval = 0.01, duration = 2 }
      local follower = assert(host:states(PLAYER.name):follow(sink.handler, options))
      assert(follower:caught_up())
      rig:outage(true)
      expect.failure("unavailable", "outage", host:states(PLAYER.name):follow(print))
      expect.failure("unavailable", "outage", follower:lag())
      set(rig:second_server():states(PLAYER.name), "ada", 1)
      eventually(function()
        return table
          .concat(lines)
          :find("warn: the follower 'n' of GAME.WORLD.PLAYER.V1: [%a ]+ failed")
      end)
      expect.failure("timeout", "the rig is playing an outage", follower:caught_up({ timeout = 3 }))
      rig:outage(false)
      assert(follower:caught_up())
      assert.same({ ada = 1 }, sink.gold)
      assert(host:stop())
    end)
  )
end)

describe("a follower's records", function()
  local desk = require("spec.support.desk")(fixtures.gateway())

  it(
    "outlast prune, erase and an old-age delete, show in usage, and are deleted by name",
    function()
      local address, sink = desk.new_file(), feeds.sink()
      local _, host = desk.open(address, { PLAYER })
      local players = host:states(PLAYER.name)
      local function follow(states)
        local follower, message, failure =
          states:follow(sink.handler, { name = "index", from = "beginning" })
        return follower and follower:caught_up() and follower:stop(), message, failure
      end
      set(players, "ada", 1)
      set(players, "index", 1)
      assert(follow(players))
      assert.matches("TRIBUTARY.FOLLOWER.V1 +index", desk.exits(0, "usage", address))
      assert.matches("TRIBUTARY.FOLLOWER.V1", desk.exits(0, "list", address))

      local copy = desk.new_file()
      desk.exits(0, "copy", address, copy)
      local copied = select(2, desk.open(copy, { PLAYER })):states(PLAYER.name)
      expect.failure("invalid_operation", "another store", follow(copied))

      local function delete(...)
        desk.exits(
          0,
          "delete",
          address,
          "--storage-name",
          "TRIBUTARY.FOLLOWER.V1",
          "--reducers-hash",
          "index",
          "--yes",
          ...
        )
      end
      fixtures.age(address:match(":(.*)"), 0, 999999)
      desk.exits(0, "prune", address, "--keep-last", 1, "--yes")
      desk.exits(0, "erase", address, "--entity", "index", "--yes")
      delete("--older-than", "1d")
      assert(follow(players))
      assert.equal(2, sink.rows)
      delete()
      assert(follow(players))
      assert.equal(3, sink.rows)
    end
  )
end)

describe("a feed in nginx #once", function()
  local gateway = fixtures.gateway()

  it("has one reader at a time, and outlasts one that is killed", function()
    local nginx = Nginx.start({
      server = ([[
      location / { content_by_lua_block {
        local name = "GAME.WORLD.PLAYER.V1"
        local host = assert(require("tributary").open("cosmos:db/saves", {
          connection_string = %q, types = { { name = name, history = false } } }))
        local players = host:states(name)
        local feed = players:changes()
        assert(players:update("ada", function() return { gold = 1 } end))
        local reader = ngx.thread.spawn(feed.page, feed)
        ngx.say(tostring(select(2, pcall(feed.page, feed))))
        assert(ngx.thread.kill(reader))
        local is_free, rows
        for _ = 1, 500 do
          is_free, rows = pcall(feed.page, feed)
          if is_free then break end
          ngx.sleep(0.01)
        end
        ngx.say(is_free and rows[1].entity_id)
      } }]]):format(gateway.connection_string_for(gateway.http)),
    })
    finally(function()
      nginx:stop()
    end)
    assert.matches("another task is reading this feed.*\nada\n$", nginx:get("/"))
  end)
end)

describe("a follower in nginx #once", function()
  local HTTP = [[
    lua_shared_dict sink 1m;
    init_worker_by_lua_block {
      local name = "GAME.WORLD.PLAYER.V1"
      local host = assert(require("tributary").open(%q, { types = { { name = name, history = false } } }))
      assert(host:states(name):follow(function(rows)
        for _, row in ipairs(rows) do
          ngx.shared.sink:set(row.entity_id, row.state.gold .. " " .. ngx.worker.pid())
          ngx.shared.sink:incr("rows", 1, 0)
        end
      end, { name = "n", from = "beginning", interval = 0.02, duration = 4 }))
    }]]
  local SERVER = [[
    location /crowd { content_by_lua_block {
      for _ = 1, 300 do ngx.timer.at(0, function() ngx.sleep(1.5) end) end
      ngx.sleep(0.05)
    } }
    location / { content_by_lua_block { ngx.print(ngx.shared.sink:get(ngx.var.uri:sub(2)) or "") } }]]
  local nginx, host, players

  local function handled_by(gold)
    set(players, "ada", gold)
    return eventually(function()
      return nginx:get("/ada"):match("^" .. gold .. " (%d+)")
    end)
  end

  before_each(function()
    local address = "sqlite:" .. shell.folder() .. "/game.db"
    host = assert(tributary.open(address, { types = { PLAYER } }))
    players, nginx =
      host:states(PLAYER.name), Nginx.start({ http = HTTP:format(address), server = SERVER })
  end)

  after_each(function()
    nginx:stop("QUIT")
    assert.same({ {}, 1 }, { feeds.shares(host.services:get("snapshot_storage_provider"), "n") })
    assert.not_matches("tributary: ", nginx:log())
    host:stop()
  end)

  it("moves to the new worker at a reload, and repeats nothing", function()
    local first = handled_by(1)
    shell.check(nginx.command .. " -s reload")
    eventually(function()
      return nginx:log():find("worker process " .. first .. " exited")
    end)
    assert.not_equal(first, handled_by(2))
    assert.equal("2", nginx:get("/rows"))
  end)

  it("goes on after nginx has dropped timers", function()
    handled_by(1)
    nginx:get("/crowd")
    handled_by(2)
    eventually(function()
      return nginx:log():find("are not enough")
    end)
    handled_by(3)
  end)
end)
