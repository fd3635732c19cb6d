-- Feeds and followers beside a game that never pauses: something is written after each of their requests.
local expect = require("spec.support.expect")
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local PLAYER = { name = games.PLAYER, history = false }
local ACCOUNT = { name = "BANK.ACCOUNT.STATE.V1", history = true, reducers_hash = "9F2C" }
local RANGES = 4

describe("on a container whose ranges are never quiet #drivers", function()
  local gateway, host, players, polls, next_writes = fixtures.gateway(), nil, nil, nil, nil

  local function notes(count)
    local items = {}
    for number = 1, count do
      items[number] = { id = "note", snapshotPartitionKey = "key" .. number }
    end
    return items
  end

  local function on_request(event)
    if event.context == "feed" then
      polls = polls + 1
      gateway:call("put", { database = "db", container = "saves", items = next_writes })
    end
  end

  before_each(function()
    host = assert(tributary.open("cosmos:db/saves", {
      types = { PLAYER },
      logger = fixtures.logger(),
      connection_string = gateway.connection_string,
      client = fixtures.client_options({ on_request = on_request }),
    }))
    players, polls, next_writes = host:states(PLAYER.name), 0, notes(24)
    feeds.repartition("Cosmos", gateway, { count = RANGES })
  end)

  after_each(function()
    host:stop({ timeout = 2 })
  end)

  it("a feed catches up with all that was written before each page", function()
    local feed = players:changes({ context = "feed", timeout = 10 })
    for gold, how in ipairs({ { split = 1 }, { merge = 2 }, { count = RANGES } }) do
      feeds.repartition("Cosmos", gateway, how)
      local expected = feeds.fill(players, 12, gold)
      local first = feeds.gold(assert(feed:page()))
      expected = fixtures.merge(expected, feeds.fill(players, 6, gold + 10))
      assert.same(expected, fixtures.merge(first, feeds.gold(feeds.drain(feed))))
    end
  end)

  it("so does the feed of a key whose neighbours are written", function()
    local items = assert(
      tributary.cosmos_client(
        gateway.connection_string,
        fixtures.client_options({ on_request = on_request })
      )
    ):container("db", "saves")
    gateway:configure({ scan_limit = 30 })
    assert.same({}, (assert(items:changes({ partition_key = "other", context = "feed" }):page())))
  end)

  for kind, options in pairs({ ["an unnamed"] = {}, ["a named"] = { name = "n" } }) do
    it(kind .. " follower catches up", function()
      local sink = feeds.sink()
      local follower = assert(
        players:follow(sink.handler, fixtures.merge({ context = "feed", interval = 600 }, options))
      )
      for gold = 1, 3 do
        local expected = feeds.fill(players, 12, gold)
        assert(follower:caught_up({ context = "feed", timeout = 10 }))
        assert.same(expected, sink.gold)
      end
    end)
  end

  it(
    "a follower makes three requests for each range in each interval",
    hosts.attended(function()
      local interval = 0.2
      assert(players:follow(error, { context = "feed", interval = interval }))
      local started = tributary.now()
      polls = 0
      fixtures.eventually(function()
        return polls >= 5 * 3 * RANGES
      end)
      assert.is_true(polls <= 3 * RANGES * ((tributary.now() - started) / interval + 1), polls)
    end)
  )

  it(
    "neither catches up, nor outstays its timeout, while a player keeps moving out of reach",
    function()
      for _ = 2, RANGES do
        feeds.repartition("Cosmos", gateway, { merge = 1 })
      end
      local options = { from = "beginning", context = "feed", page_size = 2, timeout = 0.3 }
      feeds.set(players, "ada", 1)
      next_writes = notes(4)
      next_writes[5] = gateway:items("db", "saves")[1]
      on_request(options)
      local feed, sink = players:changes(options), feeds.sink()
      expect.failure("timeout", "", feed:page())
      local follower = assert(players:follow(sink.handler, options))
      expect.failure("timeout", "", follower:caught_up({ context = "feed", timeout = 0.3 }))
      next_writes = {}
      assert(follower:caught_up())
      assert.same({ { ada = 1 }, { ada = 1 } }, { sink.gold, feeds.gold(feeds.drain(feed)) })
    end
  )
end)

for _, store_name in ipairs(feeds.STORES) do
  describe("a follower on a busy " .. store_name .. " #drivers", function()
    local game = games.on(store_name)

    local function after_each_read(host, write)
      local repository, count = fixtures.store_of(host)._repository, 0
      local read_feed = repository.read_feed
      function repository.read_feed(...)
        local page, message, failure = read_feed(...)
        count = count + 1
        write(count)
        return page, message, failure
      end
    end

    it("catches up although some trade is always undecided", function()
      local players, host = game.server()
      local sink = feeds.sink()
      local function prepare(id)
        local pending = { id = id, first = tostring(players:stream("ada")), epoch = "e1" }
        game.plant(id, feeds.frame({ pending = pending }, 10, 15))
      end
      game.plant("ada", feeds.frame({ epoch = "e1" }, 10))
      local follower = assert(players:follow(sink.handler, { interval = 600 }))
      prepare("bo")
      after_each_read(host, function(count)
        prepare("p" .. count)
      end)
      assert(follower:caught_up({ timeout = 15 }))
      assert.equal(10, sink.gold.bo)
    end)

    it("catches up although the store always has a higher version", function()
      local _, host = game.server(nil, nil, ACCOUNT)
      local accounts, sink = host:snapshots(ACCOUNT.name), feeds.sink()
      assert(accounts:save("a", 1, { gold = 1 }))
      after_each_read(host, function(count)
        assert(accounts:save("a", count + 1, { gold = count + 1 }))
        assert(accounts:save("new" .. count, 1, { gold = 1 }))
        assert(accounts:save("new" .. count - 1, 2, { gold = 2 }))
      end)
      local follower = assert(accounts:follow(sink.handler, { from = "beginning", interval = 600 }))
      assert(follower:caught_up({ timeout = 10 }))
      assert.is_number(sink.gold.a)
    end)
  end)
end
