-- What a follower costs on Cosmos, and what it does when the service is awkward.
local expect = require("spec.support.expect")
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false }
local RANGES, INTERVAL = 3, 0.1

describe("a follower on Cosmos #drivers", function()
  local gateway, host, players, events = fixtures.gateway(), nil, nil, nil

  before_each(function()
    events = {}
    host = assert(tributary.open("cosmos:db/saves", {
      types = { PLAYER },
      logger = fixtures.logger(),
      connection_string = gateway.connection_string,
      client = fixtures.client_options({
        on_request = function(event)
          events[#events + 1] = event
        end,
      }),
    }))
    players = host:states(PLAYER.name)
    feeds.repartition("Cosmos", gateway, { count = RANGES })
  end)

  after_each(function()
    host:stop({ timeout = 2 })
  end)

  -- Its requests until each range has been polled ten times, and the seconds that those took.
  local function watch_idling(options)
    local follower = assert(players:follow(function() end, options))
    feeds.fill(players, 10, 1)
    assert(follower:caught_up())
    assert(follower:caught_up()) -- past what storing the positions has written
    local started, polls, seen = tributary.now(), {}, { polls = 0, reads = 0, writes = 0 }
    gateway:requests()
    fixtures.eventually(function()
      tributary.sleep(INTERVAL)
      for _, request in ipairs(gateway:requests()) do
        local range = request.headers["a-im"]
          and request.headers["x-ms-documentdb-partitionkeyrangeid"]
        local kind = range and "polls" or request.method == "GET" and "reads" or "writes"
        seen[kind] = seen[kind] + 1
        if range then
          polls[range] = (polls[range] or 0) + 1
        else
          assert.matches("TRIBUTARY.FOLLOWER", request.headers["x-ms-documentdb-partitionkey"])
        end
      end
      local done = 0
      for _, count in pairs(polls) do
        done = done + (count >= 10 and 1 or 0)
      end
      return done == RANGES
    end)
    return seen, tributary.now() - started
  end

  it(
    "makes one request for each range in each interval when idle, and no other",
    hosts.attended(function()
      for _, options in ipairs({ {}, { name = "n", duration = 600000 } }) do
        local seen, seconds = watch_idling(fixtures.merge({ interval = INTERVAL }, options))
        assert.same({ 0, 0 }, { seen.reads, seen.writes })
        assert.is_true(seen.polls <= RANGES * (seconds / INTERVAL + 1), seen.polls)
        for follower in pairs(host.services._followers) do
          assert(follower:stop())
        end
      end
    end)
  )

  it(
    "writes no more than its leases' upkeep, although each write is a change",
    hosts.attended(function()
      local seen, seconds = watch_idling({ interval = INTERVAL, name = "n", duration = 1 })
      assert.is_true(seen.writes > 0 and seen.writes <= RANGES * (3 * seconds + 1), seen.writes)
      assert.is_true(seen.polls <= RANGES * (seconds / INTERVAL + 2) + seen.writes, seen.polls)
    end)
  )

  it("loses nothing through empty and oversized pages, stale reads and faults", function()
    local sink, expected = feeds.sink(), feeds.fill(players, 60, 1)
    gateway:configure({
      empty_pages = true,
      scan_limit = 3,
      oversized_pages = 4,
      stale_reads = true,
    })
    local options = { name = "n", from = "beginning", page_size = 2, interval = 0.01 }
    local follower = assert(players:follow(sink.handler, options))
    gateway:chaos({ seed = 3, rate = 0.1, rules = { { drop = "after" }, { status = 503 } } })
    assert(follower:caught_up())
    assert.same(expected, sink.gold)
  end)

  it(
    "tells on_request of its polls, its failures and its lag, with their context",
    hosts.attended(function()
      local follower = assert(players:follow(print, { context = "following", interval = 0.01 }))
      local function has_event(context, code)
        for _, event in ipairs(events) do
          if event.context == context and event.code == code then
            return true
          end
        end
      end
      assert.equal(0, follower:lag({ context = "asking" }))
      gateway:chaos({ seed = 1, rate = 1, rules = { { status = 403 } } })
      expect.failure("forbidden", "", follower:caught_up())
      assert.same({ true, true }, { has_event("asking"), has_event("following", "forbidden") })
    end)
  )
end)
