local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually = hosts.attended, games.eventually

local function noting(reasons)
  return function(lease, reason)
    reasons[#reasons + 1] = reason
    lease.state.reason = reason
  end
end

local function nothing() end

describe("before_save #drivers", function()
  local game = games.on("Cosmos")

  it("runs once before each save of the game's, and what it changes is in that save", function()
    local players, host = game.server()
    local reasons, others = {}, {}
    local note = noting(reasons)
    local a = game.join(players, "a", {
      before_save = function(lease, reason)
        return reason ~= "autosave" and note(lease, reason) -- upkeep may follow a `send` with one
      end,
    })
    local b = game.join(players, "b", { before_save = noting(others) })
    for count, save in ipairs({
      a.save,
      function()
        return a:once("receipt", nothing)
      end,
      function()
        return a:send("c", 1)
      end,
      function()
        return host:save_together({ a, b })
      end,
    }) do
      a.state.reason = "none"
      assert(save(a))
      assert.same({ count, "save" }, { #reasons, game.stored("a").reason })
    end
    assert.same({ { "save" }, "save" }, { others, game.stored("b").reason })
  end)

  it("is told of a release, and of a host that stops", function()
    local players, host = game.server()
    local reasons = {}
    assert(game.join(players, "p", { before_save = noting(reasons) }):release())
    game.join(players, "q", { before_save = noting(reasons) })
    assert(host:stop())
    assert.same(
      { { "release", "release" }, "release", "release", {} },
      { reasons, game.stored("p").reason, game.stored("q").reason, game.lost }
    )
  end)

  it(
    "runs before an autosave, although the state has not changed",
    attended(function()
      game.join(game.server({ autosave = 0.05 }), "p", { before_save = noting({}) })
      eventually(function()
        return game.stored("p").reason == "autosave"
      end)
    end)
  )

  it("runs again when a save is made again, so that the stored state is of one moment", function()
    local other, bag = game.server(), 1
    local lease = game.join(game.server(), "p", {
      before_save = function(held)
        held.state.bag = bag
      end,
    })
    assert(other:send("p", 1))
    game.gateway:requests()
    game.gateway:script({ method = "PUT", delay = 0.2 })
    fixtures.together(function()
      assert(lease:save())
    end, function()
      game.await_requests("PUT", 1)
      bag, lease.state.gold = 0, 100
    end)
    assert.same({ bag = 0, gold = 100 }, game.stored("p"))
  end)

  it("is told only once that the lease is ending", function()
    local reasons = {}
    local lease = game.join(game.server(), "p", { before_save = noting(reasons) })
    assert(game.server():send("p", 2))
    assert(lease:release())
    assert.same({ "release" }, reasons)
  end)

  it(
    "lets the game hear of changes that it keeps outside the state",
    attended(function()
      local gold, failure = 0, nil
      local lease = game.join(game.server({ duration = 0.3, autosave = 600 }), "p", {
        before_save = function(held)
          held.state.gold = gold
        end,
        on_save_failed = function(_, why)
          failure = why
        end,
      })
      assert(lease:save())
      game.gateway:chaos(games.OUTAGE)
      games.eventually(function()
        return failure
      end)
      game.gateway:chaos()
      assert(lease:save())
      gold = 5
      assert(game.server():delete("p"))
      assert.equal("deleted unsaved", game.ending("p"))
    end)
  )

  it("is not blamed for a serializer whose bytes vary", function()
    local nonce, serializer = 0, {}
    function serializer.encode(state)
      nonce = nonce + 1
      return nonce .. ":" .. tributary.json.encode(state)
    end
    function serializer.decode(bytes)
      return tributary.json.decode(bytes:match(":(.*)"))
    end
    assert.is_true(game.join(game.server(nil, { serializer = serializer }), "p"):release())
  end)

  for fault, before_save in pairs({
    raises = function()
      error("a bad hook")
    end,
    yields = function()
      coroutine.yield()
    end,
  }) do
    it("is logged if it " .. fault .. ", and the state is saved as it is", function()
      local lease = game.join(game.server(), "p", { before_save = before_save })
      lease.state.gold = 5
      assert.same({ true, 5 }, { lease:save(), game.stored("p").gold })
      assert.matches("error: [^\n]*before_save", game.log())
      lease.state.gold = 6
      assert.same({ true, 6 }, { lease:release(), game.stored("p").gold })
    end)
  end
end)

describe("a game that changes a state in each frame #drivers", function()
  local game = games.on("Cosmos")

  -- Gives the gold that the newcomer got.
  local function hand_over(lease, is_playing)
    local other, gold = game.server(), nil
    game.gateway:configure({ latency = 0.03 })
    fixtures.together(function()
      eventually(function()
        lease.state.gold = lease.state.gold + (is_playing() and 1 or 0)
        return game.lost.p
      end)
    end, function()
      gold = assert(other:acquire("p")).state.gold
    end)
    return gold
  end

  it(
    "loses nothing in a handover if it stops when before_save says so",
    attended(function()
      local reasons = {}
      local players = game.server({ duration = 3, autosave = 600 })
      local lease = game.join(players, "p", { before_save = noting(reasons) })
      local gold = hand_over(lease, function()
        return lease.state.reason ~= "handover"
      end)
      assert.same(
        { "handed_over", gold, { "handover" } },
        { game.lost.p, lease.state.gold, reasons }
      )
    end)
  )

  it(
    "is told that the last changes are unsaved if it plays on",
    attended(function()
      local lease = game.join(game.server({ duration = 3, autosave = 600 }), "p")
      local gold = hand_over(lease, function()
        return not game.lost.p
      end)
      assert.equal(gold == lease.state.gold and "handed_over" or "handed_over unsaved", game.lost.p)
    end)
  )

  it("is told by release of a change that came after the state was captured", function()
    local lease = game.join(game.server(), "p")
    lease.state.gold = 1
    game.gateway:requests()
    game.gateway:script({ method = "PUT", delay = 0.5 })
    fixtures.together(function()
      local released, _, failure = lease:release()
      assert.same({ nil, "unsaved" }, { released, failure and failure.reason })
    end, function()
      game.await_requests("PUT", 1)
      lease.state.gold = 2
    end)
    tributary.sleep(0.05)
    assert.same({ 1, {} }, { game.stored("p").gold, game.lost })
  end)
end)

describe("on_lost #drivers", function()
  local game = games.on("Cosmos")

  for _, is_changed in ipairs({ true, false }) do
    local what = is_changed and "has an unsaved failure" or "has no failure"
    it(what .. " when a state is taken " .. (is_changed and "changed" or "as saved"), function()
      local lease =
        hosts.unattended(game.join, game.server({ duration = 0.2 }), "p", { blocking = true })
      lease.state.gold = 1
      assert(lease:save())
      lease.state.gold = is_changed and 2 or 1
      assert(game.server():acquire("p"))
      expect.failure("conflict", "", lease:save())
      assert.equal(is_changed and "taken unsaved" or "taken", game.ending("p"))
    end)
  end

  it(
    "has an unsaved failure when a changed entity is deleted",
    attended(function()
      game.join(game.server({ duration = 0.3, autosave = 600 }), "p").state.gold = 1
      assert(game.server():delete("p"))
      assert.equal("deleted unsaved", game.ending("p"))
    end)
  )

  it("has an unsaved failure for each half of a trade that is aborted", function()
    local players, host = game.server({ duration = 0.2 })
    local a = hosts.unattended(game.join, players, "a", { blocking = true })
    local b = hosts.unattended(game.join, players, "b", { blocking = true })
    assert(game.server():acquire("b"))
    a.state.gold, b.state.gold = -5, 5
    expect.failure("conflict", "", host:save_together({ a, b }))
    assert.same({ "aborted unsaved", "taken unsaved" }, { game.ending("a"), game.ending("b") })
  end)

  it(
    "is called for a release that drops a state after its caller has left",
    attended(function()
      local lease = game.join(game.server({ duration = 0.6, autosave = 600 }), "p")
      lease.state.gold = print
      game.gateway:chaos(games.OUTAGE)
      assert.is_nil((lease:release({ timeout = 0.2 })))
      game.gateway:chaos()
      assert.equal("released unsaved", game.ending("p"))
    end)
  )
end)

describe("on_save_failed #drivers", function()
  local game = games.on("Cosmos")
  local failures

  local function join(leases, more)
    local seen = {}
    failures = seen
    return game.join(game.server(leases, more), "p", {
      on_save_failed = function(lease, failure)
        seen[#seen + 1] = { lease = lease, code = failure.code, reason = failure.reason }
        seen[#seen].at = tributary.now()
      end,
    })
  end

  local function await_failure(count)
    return eventually(function()
      return failures[count]
    end)
  end

  it(
    "is called at once for a value that cannot be stored, and once for each run of refusals",
    attended(function()
      local lease = join({ duration = 600, autosave = 0.05 })
      for run = 1, 2 do
        lease.state.gold = print
        local failure = await_failure(run)
        tributary.sleep(0.3)
        assert.same({ run, "argument", true }, { #failures, failure.code, failure.lease == lease })
        lease.state.gold = run
        game.await_gold("p", run)
        assert(lease:save())
      end
    end)
  )

  it(
    "is called for a stored state that fails a tightened validate, which acquire logs",
    attended(function()
      assert(game.server():update("p", games.new_player))
      local lease = join({ duration = 600, autosave = 0.2 }, {
        validate = function(player)
          return player.name ~= nil, "it has no name"
        end,
      })
      assert.matches("error: [^\n]*it has no name", game.log())
      lease.state.gold = 1
      assert.equal("invalid", await_failure(1).reason)
    end)
  )

  it(
    "is called once when saves have failed for a duration, and the change is saved afterwards",
    attended(function()
      local started, lease = tributary.now(), join({ duration = 0.6, autosave = 0.05 })
      game.gateway:chaos(games.OUTAGE)
      lease.state.gold = 7
      assert.is_true(await_failure(1).at - started >= 0.5)
      tributary.sleep(0.8)
      game.gateway:chaos()
      game.await_gold("p", 7)
      assert.same({ 1, {} }, { #failures, game.lost })
    end)
  )

  it(
    "is called while the store hangs #once",
    attended(function()
      local lease = join({ duration = 0.3, autosave = 0.05 })
      game.gateway:chaos({ seed = 1, rate = 1, rules = { { delay = 60, drop = "before" } } })
      lease.state.gold = 7
      await_failure(1)
      game.gateway:chaos()
    end)
  )

  it(
    "is not called for an outage while nothing is unsaved",
    attended(function()
      assert(join({ duration = 0.2, autosave = 0.05 }):save())
      game.gateway:chaos(games.OUTAGE)
      tributary.sleep(0.8)
      game.gateway:chaos()
      assert.same({}, failures)
    end)
  )

  it(
    "is logged if it raises, and autosave goes on",
    attended(function()
      local lease = game.join(game.server({ autosave = 0.05 }), "p", {
        on_save_failed = function()
          error("a bad alarm")
        end,
      })
      lease.state.gold = print
      eventually(function()
        return game.log():find("error: [^\n]*a bad alarm")
      end)
      lease.state.gold = 3
      game.await_gold("p", 3)
    end)
  )
end)
