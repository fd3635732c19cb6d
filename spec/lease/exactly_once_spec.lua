local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually = hosts.attended, fixtures.eventually
local PLAYER = {
  leases = { duration = 0.5 },
  default = function()
    return { gold = 100, bag = { swords = 0 } }
  end,
}

local function buy(player)
  player.gold, player.bag.swords = player.gold - 30, player.bag.swords + 1
end

local function take_gold(lease, message)
  lease.state.gold = lease.state.gold + message.gold
  assert(not message.poison, "a bad message")
end

local function pay(from, to, gold)
  from.state.gold, to.state.gold = from.state.gold - gold, to.state.gold + gold
end

for store in pairs(hosts.STORES) do
  describe("exactly once on " .. store .. " #drivers", function()
    local servers = hosts.servers(store)
    local players, host

    before_each(function()
      players, host = servers.open(
        PLAYER,
        fixtures.merge({ name = "GAME.WORLD.GUILD.V1", history = false }, PLAYER)
      )
    end)

    local function gold(id)
      return players:load(id).state.gold
    end

    it("applies an operation once, on any server", function()
      local lease = assert(players:acquire("p"))
      assert.same(
        { true, true, 70 },
        { lease:once("order", buy), lease:once("order", buy), gold("p") }
      )
      assert(lease:release())
      assert.is_true(servers.open(PLAYER):acquire("p"):once("order", error))
    end)

    it("encodes the state once for an operation", function()
      local encodings = 0
      local function count()
        encodings = encodings + 1
        return true
      end
      local lease = assert(servers.open(fixtures.merge({ validate = count }, PLAYER)):acquire("p"))
      encodings = 0
      assert(lease:once("order", buy))
      assert.same({ 1, 70 }, { encodings, gold("p") })
    end)

    it("stores what before_save adds to an operation", function()
      local lease = assert(players:acquire("p", {
        before_save = function(own)
          own.state.gold = own.state.gold + 1
        end,
      }))
      assert(lease:once("order", buy))
      assert.equal(71, gold("p"))
    end)

    it("stores a change that is saved while an operation waits for an earlier write", function()
      local lease = assert(players:acquire("p"))
      local function earn()
        lease.state.gold = lease.state.gold + 1
        return lease:save()
      end
      assert(tributary.all({
        earn,
        function()
          return lease:once("order", buy)
        end,
        earn,
      }))
      assert.equal(72, gold("p"))
    end)

    it("undoes, in place, a function that raises, yields, declines or spoils the state", function()
      local lease, own = assert(players:acquire("p")), {}
      local state, bag = lease.state, lease.state.bag
      local function once(ending, ...)
        local detail = ...
        return lease:once("order", function(player)
          buy(player)
          player.extra, lease.state = {}, fixtures.merge({}, player)
          return ending(detail)
        end)
      end
      expect.propagates(own, function()
        once(error, own)
      end)
      assert.is_false((pcall(once, coroutine.yield)))
      assert.is_true(tributary.sleep(0.001))
      assert.is_false(once(function()
        return (pcall(coroutine.yield))
      end))
      assert.is_true(tributary.sleep(0.001))
      if package.loaded.ngx then
        assert.is_false((pcall(once, package.loaded.ngx.sleep, 0.001)))
        expect.raised("invalid_operation", "yield", function()
          once(tributary.sleep, 0.001)
        end)
      end
      expect.raised("invalid_operation", "inside", function()
        once(lease.save, lease)
      end)
      assert.same(
        { false, "too poor" },
        { once(function()
          return false, "too poor"
        end) }
      )
      expect.failure(
        "argument",
        "",
        once(function()
          lease.state.gold = 0 / 0
        end)
      )
      assert.same({ gold = 100, bag = { swords = 0 } }, lease.state)
      assert.same(
        { true, true, true, 70 },
        { lease.state == state, state.bag == bag, lease:once("order", buy), gold("p") }
      )
    end)

    it("delivers messages in order, each once, and puts off one that fails", function()
      local seen = {}
      for _, message in ipairs({
        { gold = 1 },
        { gold = 20, poison = true },
        { gold = 300 },
        { gold = 1 },
      }) do
        assert(players:send("p", message, { operation_id = "gift-" .. message.gold }))
      end
      local lease = assert(players:acquire("p", {
        on_message = function(held, message)
          seen[#seen + 1] = message.gold
          take_gold(held, message)
        end,
      }))
      assert.same({}, seen)
      eventually(function()
        return lease:save() and gold("p") == 401
      end)
      assert(
        players:send("p", { gold = 1 }, { operation_id = "gift-1" })
          and lease:save()
          and lease:release()
      )
      assert.same({ { 1, 20, 300 }, 1 }, { seen, #servers.header("p").mail })
      assert.matches(
        "error: [^\n]*next acquire[^\n]*a bad message",
        table.concat(servers.lines, "\n")
      )
    end)

    it(
      "brings a message to a player whom another server holds",
      attended(function()
        local lease = assert(servers.open(PLAYER):acquire("q", { on_message = take_gold }))
        local sender = assert(players:acquire("p"))
        sender.state.gold = 90
        assert.same({ true, 90 }, { sender:send("q", { gold = 10 }), gold("p") })
        eventually(function()
          return gold("q") == 110 and not servers.header("p").marks
        end)
        assert.same({ 110 }, { lease.state.gold, servers.header("q").mail })
      end)
    )

    it("refuses a message past its limit, or a full mailbox, before anything changes", function()
      local lease, large = assert(players:acquire("p")), ("x"):rep(16 * 1024 - 2)
      assert(lease:save())
      expect.failure("too_large", "16 KiB", players:send("q", large .. "x"))
      expect.failure("too_large", "16 KiB", lease:send("q", large .. "x"))
      expect.failure("argument", "encode", lease:send("q", 0 / 0))
      expect.failure("argument", "", lease:send("q|", 1))
      assert.same({ true }, { lease:save(), servers.payload("q") })
      for _ = 1, 16 do
        assert(players:send("q", large))
      end
      local before = servers.payload("q")
      assert.equal("mailbox", expect.failure("too_large", "full", players:send("q", 1)).reason)
      lease.state.gold = 0
      assert.equal("mailbox", expect.failure("too_large", "full", lease:send("q", 1)).reason)
      lease.state.gold = 100 -- put back
      assert.same({ 100, true }, { gold("p"), before == servers.payload("q") })
      lease.state.gold = 101
      assert.same({ true, 101 }, { lease:save(), gold("p") })
    end)

    it("saves leases of any types together, with the states that they had at the call", function()
      local a, b = assert(players:acquire("a")), assert(players:acquire("b"))
      local guild = assert(host:states("GAME.WORLD.GUILD.V1"):acquire("g"))
      local trades = {}
      for number = 1, 6 do
        trades[number] = function()
          pay(a, number % 2 == 0 and b or guild, number)
          return host:save_together(
            number % 3 == 0 and { guild, b, a, a } or { a, number % 2 == 0 and b or guild }
          )
        end
      end
      assert(tributary.all(trades))
      assert.same(
        { 79, 112, 109 },
        { gold("a"), gold("b"), host:states("GAME.WORLD.GUILD.V1"):load("g").state.gold }
      )
      assert(a:release() and b:release() and guild:release())
      assert.same(
        {},
        { servers.header("a").marks, servers.header("a").pending, servers.header("b").pending }
      )
      expect.misuse("another host", function()
        host:save_together({ (servers.open(PLAYER):acquire("z")) })
      end)
    end)

    it("ends every lease unsaved when one of them is lost", function()
      local lost = {}
      local function acquire(id)
        return assert(hosts.unattended(players.acquire, players, id, {
          blocking = true,
          on_lost = function(_, reason)
            lost[id] = reason
          end,
        }))
      end
      local a, b = acquire("a"), acquire("b")
      assert(servers.open(PLAYER):acquire("b"))
      pay(a, b, 40)
      assert.equal(
        "aborted",
        expect.failure("conflict", "nothing was saved", host:save_together({ a, b })).reason
      )
      expect.failure("conflict", "", a:release())
      eventually(function()
        return lost.a and lost.b and not servers.header("a").lease
      end)
      assert.same({ { a = "aborted", b = "taken" }, 100, 100 }, { lost, gold("a"), gold("b") })
    end)
  end)
end

describe("a trade on Cosmos #drivers", function()
  local servers = hosts.servers("Cosmos")
  local gateway = servers.gateway
  local QUIET =
    fixtures.merge(fixtures.merge({}, PLAYER), { leases = { duration = 600, autosave = 600 } })

  it(
    "costs 4 writes, of which the caller waits for 2",
    attended(function()
      local players, host = servers.open(QUIET)
      local a, b = assert(players:acquire("a")), assert(players:acquire("b"))
      local client = host.services:get_keyed(
        "cosmos_client",
        tributary.snapshot_cosmos_defaults.cosmos_client_service_key
      )
      local before = client:stats().operations
      gateway:requests()
      pay(a, b, 5)
      assert(host:save_together({ a, b }))
      assert.equal(2, client:stats().operations - before)
      eventually(function()
        return client:stats().operations - before == 4
      end)
      assert.equal(4, #gateway:requests("PUT"))
      assert.same({}, { servers.header("a").marks, servers.header("b").pending })
    end)
  )

  it(
    "is unknown during an outage, and is then completed by the library",
    attended(function()
      local players, host = servers.open(PLAYER)
      local a, b = assert(players:acquire("a")), assert(players:acquire("b"))
      gateway:chaos({ seed = 1, rate = 1, rules = { { status = 503 } } })
      pay(a, b, 5)
      expect.failure("outcome_unknown", "", host:save_together({ a, b }, { timeout = 0.2 }))
      expect.failure("outcome_unknown", "", a:once("order", buy, { timeout = 0.1 }))
      gateway:chaos()
      eventually(function()
        return players:load("a").state.gold == 65 and players:load("b").state.gold == 105
      end)
    end)
  )

  describe("with a gift for a full mailbox", function()
    local players, host, a, b

    local function fill_and_acquire()
      players, host = servers.open(QUIET)
      for _ = 1, 16 do
        assert(players:send("full", ("x"):rep(16 * 1024 - 2)))
      end
      a, b = assert(players:acquire("a")), assert(players:acquire("b"))
      assert(a:save())
    end

    local function give()
      a.state.gold = a.state.gold - 10
      assert.equal("mailbox", expect.failure("too_large", "full", a:send("full", 10)).reason)
      a.state.gold = a.state.gold + 10
    end

    local function trade()
      pay(a, b, 1)
      return host:save_together({ a, b })
    end

    local function save()
      return a:save()
    end

    it(
      "lets no save store the state before the gift is back",
      attended(function()
        fill_and_acquire()
        assert(tributary.all({ trade, give, save, save }))
        assert.same({ true, 99 }, { a:is_held(), players:load("a").state.gold })
      end)
    )

    it(
      "is aborted if it came later, since its state lacks the gift",
      attended(function()
        fill_and_acquire()
        assert.equal(
          "aborted",
          expect.failure("conflict", "", tributary.all({ give, trade })).reason
        )
        assert.same({ false, 100 }, { a:is_held(), players:load("a").state.gold })
      end)
    )
  end)

  it("holds 1,000 messages in a mailbox #once", function()
    local mailbox, entity = require("tributary.record.mailbox"), servers.open(PLAYER)
    local messages = {}
    for number = 1, 999 do
      messages[number] = mailbox.message(number)
    end
    local header =
      tributary.json.encode({ life = "l", writes = 1, write_ids = { "w" }, mail = messages })
    local _, host = servers.open(PLAYER)
    local envelope = {
      data = require("tributary.core").frame.write(header),
      data_content_type = "application/vnd.tributary.frame",
    }
    assert(host.services:get("snapshot_storage_provider"):write(entity:stream("p"):at(0), envelope))
    assert(entity:send("p", 1000))
    expect.failure("too_large", "1,000", entity:send("p", 1001))
  end)
end)

describe("an update that is settling an abandoned trade", function()
  it("does not write over a lease that is taken meanwhile", function()
    local provider, NAME = hosts.custom_provider(), "GAME.WORLD.PLAYER.V1"
    local function open()
      local definition = fixtures.merge({ name = NAME, history = false }, PLAYER)
      return hosts.on_provider(provider, { definition }):states(NAME)
    end
    local players, other, read, write = open(), open(), provider.read, provider.write
    local a, b = assert(players:acquire("a")), assert(players:acquire("b"))
    local function plant(id, changes)
      local frame, key = require("tributary.core").frame, players:stream(id):at(0)
      local header = tributary.json.decode(frame.read(read(provider, key).data).header)
      local state = { bytes = "{}", encoding = frame.PLAIN }
      local data = frame.write(tributary.json.encode(fixtures.merge(header, changes)), state, state)
      write(provider, key, { data = data }, {})
    end
    assert(a:release() and b:release())
    plant("b", { pending = { id = "t", first = tostring(players:stream("a")), epoch = "e" } })

    function provider.read(_, key)
      if key.stream.entity_id == "a" then
        provider.read = read
        assert(other:acquire("b"))
      end
      return read(provider, key)
    end
    assert.equal("leased", expect.failure("conflict", "", players:update("b", error)).reason)
  end)
end)
