local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually = hosts.attended, fixtures.eventually

local function new_player()
  return { gold = 0 }
end

describe("a loop that falls behind with its leases", function()
  local servers = hosts.servers("SQLite")

  it("says so, once", function()
    local players, loop = servers.open({ leases = { duration = 0.03 } }), tributary.loop()
    loop
      :spawn(function()
        assert(players:acquire("p") and players:acquire("q"))
      end)
      :wait()
    for _ = 1, 3 do
      tributary.sleep(0.05)
      loop:step(0)
    end
    assert.equal(1, #servers.lines)
    assert.matches("^warn: leases are checked %d+%.%d s late", servers.lines[1])
  end)
end)

describe("a lease through faults #drivers", function()
  local servers = hosts.servers("Cosmos")
  local gateway = servers.gateway

  local function open(leases)
    return servers.open({
      default = new_player,
      leases = leases or { duration = 0.3, autosave = 0.1 },
    })
  end

  it(
    "costs an unchanged player only conditional reads",
    attended(function()
      local lease = assert(open({ duration = 3, autosave = 0.1 }):acquire("p"))
      assert(lease:save())
      gateway:requests()
      local seen = {}
      eventually(function()
        require("pl.tablex").insertvalues(seen, gateway:requests())
        return seen[2]
      end)
      for _, request in ipairs(seen) do
        assert.same({ "GET", "string" }, { request.method, type(request.headers["if-none-match"]) })
      end
    end)
  )

  it(
    "is released while a check is on its way, which does not take that for a loss",
    attended(function()
      local lost, players = nil, open({ duration = 3, autosave = 600 })
      local lease = assert(players:acquire("p", {
        on_lost = function(_, reason)
          lost = reason
        end,
      }))
      gateway:requests()
      gateway:script({ method = "GET", delay = 0.3 }, { method = "PUT", trickle = 0.6 })
      eventually(function()
        return gateway:requests("GET")[1]
      end)
      assert.same({ true }, { lease:release(), lost })
    end)
  )

  it(
    "outlasts an outage, and so does its release",
    attended(function()
      local players, reader = open(), open()
      local staying, leaving = assert(players:acquire("p")), assert(players:acquire("q"))
      gateway:chaos({ seed = 1, rate = 1, rules = { { status = 503 } } })
      staying.state.gold, leaving.state.gold = 7, 8
      assert.is_nil((leaving:release({ timeout = 0.5 })))
      assert.is_false(staying:is_held())
      gateway:chaos()
      eventually(function()
        return staying:is_held()
          and reader:load("p").state.gold == 7
          and not servers.header("q").lease
      end)
      assert.equal(8, reader:load("q").state.gold)
    end)
  )

  it("is kept from landing by an acquire that gave up while it was on its way", function()
    local players, cancel = open({ duration = 600 }), tributary.cancellation()
    assert(players:update("p", new_player))
    local writes = servers.header("p").writes
    gateway:requests()
    gateway:script({ method = "PUT", delay = 60 })
    fixtures.together(function()
      expect.failure("cancelled", "", players:acquire("p", { cancel = cancel }))
    end, function()
      eventually(function()
        return gateway:requests("PUT")[1]
      end)
      cancel:cancel()
    end)
    eventually(function()
      return servers.header("p").writes > writes
    end)
    assert.is_nil(servers.header("p").lease)
  end)

  it("overwrites nobody, and revives nobody, after a lost reply", function()
    local players, other = open({ duration = 0.2 }), open()
    for ending, interfere in pairs({
      taken = function(id)
        local lease = assert(other:acquire(id))
        lease.state.gold = 500
        assert(lease:release())
      end,
      deleted = function(id)
        assert(other:delete(id))
      end,
    }) do
      local lease = assert(hosts.unattended(players.acquire, players, ending, { blocking = true }))
      gateway:script({ method = "PUT", apply = true, status = 200, delay = 0.4, body = "lost" })
      expect.failure("outcome_unknown", "", lease:save({ timeout = 0.2 }))
      tributary.sleep(0.3)
      interfere(ending)
      assert.is_nil((lease:save()))
      assert.equal(
        ending == "taken" and 500 or nil,
        servers.payload(ending) and other:load(ending).state.gold
      )
    end
  end)
end)
