-- A copy that is stopped and run again, beside games at both ends.
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local CopyLog = require("tributary.change.copy_log")
local shell = require("spec.support.shell")

local function new_player()
  return { gold = 100 }
end

local BARE = { name = "GAME.WORLD.BARE.V1", history = false }
local FRAMED = { name = "GAME.WORLD.FRAMED.V1", history = false, operation_ids = 1 }
local LEASED = {
  name = "GAME.WORLD.LEASED.V1",
  history = false,
  leases = { duration = 1 },
  default = new_player,
}
local TYPES = { BARE, FRAMED, LEASED }
local PAST_THE_WRITE_IDS = 20
local KILLED = 9

-- The command ends without any clean-up at that moment. Each write has two: before and after.
local KILL_AT = [[
  local Store, left = getmetatable(require("tributary.store.store")({})), %d
  local write = Store.write
  local function pass(...)
    left = left - 1
    if left == 0 then os.exit(%d) end
    return ...
  end
  function Store.write(...) return pass(write(pass(...))) end
]]

local function contents(store)
  local found = {}
  for key in store:keys():each() do
    found[tostring(key)] = assert(store:read(key)).data
  end
  return found
end

describe("a copy that is run again #once", function()
  local gateway = fixtures.gateway()
  local desk = require("spec.support.desk")(gateway)
  local from, to, source, target, host, target_host

  local function open(address)
    from, to = desk.new_file(), address or desk.new_file()
    source, host = desk.open(from, TYPES)
    target, target_host = desk.open(to, TYPES)
  end

  local function follow(status, ...)
    return desk.exits(status, "copy", from, to, "--follow", "--until-quiet", "0s", ...)
  end

  local function follow_until_killed(moment)
    local prelude = KILL_AT:format(moment, KILLED)
    local output, status =
      shell.run(desk.command_after(prelude, "copy", from, to, "--follow", "--until-quiet", "0s"))
    assert(status == KILLED or status == 0, output)
    return status == KILLED
  end

  local function follow_until_interrupted()
    local process = shell.background("exec " .. desk.command("copy", from, to, "--follow"))
    local line = process.read()
    process:signal("INT")
    process.finish()
    assert.matches("Caught up", line)
  end

  local function play(where, gold, times)
    for _ = 1, times or 1 do
      feeds.set(where:states(BARE.name), "ada", gold)
      feeds.set(where:states(FRAMED.name), "ada", gold)
    end
  end

  local function gold_at_target()
    return {
      target_host:states(BARE.name):load("ada").state.gold,
      target_host:states(FRAMED.name):load("ada").state.gold,
    }
  end

  -- Calls `fn` when a trade has been prepared, and then plays on.
  local function trade_around(fn, later_writes)
    local players, write = host:states(LEASED.name), source.write
    local a, b = assert(players:acquire("a")), assert(players:acquire("b"))
    function source.write(self, key, envelope, options)
      if frame.read(envelope.data).header:find('"marks"') then
        source.write = write
        fn()
      end
      return write(self, key, envelope, options)
    end
    a.state.gold, b.state.gold = 90, 110
    assert(host:save_together({ a, b }))
    assert(a:release())
    assert(b:release())
    for gold = 1, later_writes do
      feeds.set(players, "b", gold)
    end
  end

  for name, address in pairs({ SQLite = false, Cosmos = "cosmos:db/saves" }) do
    it("ends the same on " .. name .. ", whenever it was killed", function()
      open(address)
      local moment = 0
      repeat
        moment = moment + 1
        play(host, moment)
        follow_until_interrupted()
        play(host, moment + 100, PAST_THE_WRITE_IDS)
        local was_killed = follow_until_killed(moment)
        if was_killed then
          play(host, moment + 200, PAST_THE_WRITE_IDS)
          fixtures.age(from:match(":(.*)"), 0, 100) -- so each copy is later than the next change
          follow(0)
        end
        assert.same(contents(source), contents(target))
        for key in target:keys():each() do
          assert(target:delete(key))
        end
      until not was_killed
      assert.equal(12, moment - 1) -- two entries of the log, and for each key a create and a replace
    end)

    it("keeps what a game saved on " .. name .. ", though the source's is later", function()
      open(address)
      play(host, 1)
      follow_until_interrupted()
      play(target_host, 2)
      play(host, 3, PAST_THE_WRITE_IDS)
      local _, refusals = follow(1):gsub("written there since it was copied", "")
      follow(1, "--overwrite")
      assert.same({ 2, { 2, 2 } }, { refusals, gold_at_target() })
      follow(0, "--yes")
      assert.same(contents(source), contents(target))
    end)
  end

  it("keeps what a game saved while it runs", function()
    open()
    play(host, 1)
    local process = shell.background("exec " .. desk.command("copy", from, to, "--follow"))
    process.read()
    play(target_host, 2)
    play(host, 3)
    repeat
      local tally = assert(process.read())
    until tally:find("Caught up") and not tally:find("0 replaced, [01] differing")
    process:signal("INT")
    process.finish()
    assert.same({ 2, 2 }, gold_at_target())
  end)

  it("needs --overwrite for what it has not logged, as after a complete copy", function()
    open()
    play(host, 1)
    follow(0)
    play(target_host, 2)
    play(host, 3, PAST_THE_WRITE_IDS)
    assert.matches("differs at the target; %-%-overwrite", follow(1))
    assert.same({ 2, 2 }, gold_at_target())
    follow(0, "--overwrite")
    assert.same(contents(source), contents(target))
  end)

  it("goes on when a write of the killed run lands under it", function()
    open("cosmos:db/saves")
    play(host, 1)
    follow_until_interrupted()
    play(host, 2)
    gateway:script({ method = "PUT", status = 412, body = "{}" })
    assert.matches("trying again", follow(0))
    assert.same(contents(source), contents(target))
  end)

  it("leaves the trade in a complete copy to the source", function()
    open()
    trade_around(function()
      follow(0)
    end, 0)
    follow(0)
    assert.same(contents(source), contents(target))
  end)

  it("leaves the trade in a copy that is far behind to the source", function()
    open()
    trade_around(follow_until_interrupted, PAST_THE_WRITE_IDS)
    follow(0)
    assert.same(contents(source), contents(target))
  end)

  for _, id in ipairs({ "a", "b" }) do
    it("leaves the trade in a copy of " .. id .. ", who was erased and came back", function()
      open()
      trade_around(follow_until_interrupted, 1)
      assert(host:erase(id))
      feeds.set(host:states(LEASED.name), id, 1)
      follow(0)
      assert.same(contents(source), contents(target))
    end)
  end

  for _, later_writes in ipairs({ 0, PAST_THE_WRITE_IDS }) do
    it(("with --overwrite settles no trade of a copy %d behind"):format(later_writes), function()
      open()
      trade_around(function()
        desk.exits(0, "copy", from, to)
      end, later_writes)
      local partner = host:states(LEASED.name):stream("a"):at(0)
      local before = target:read(partner).etag
      desk.exits(0, "copy", from, to, "--overwrite", "--entity", "b")
      assert.equal(before, target:read(partner).etag)
      desk.exits(0, "copy", from, to, "--overwrite")
      assert.same(contents(source), contents(target))
    end)
  end

  it("keeps its log through a prune, and out of other copies", function()
    open()
    for gold = 1, 2 do
      play(host, gold)
      follow_until_interrupted()
    end
    local before, backup = contents(target), desk.new_file()
    desk.exits(0, "prune", to, "--yes")
    assert.same(before, contents(target))
    desk.exits(0, "copy", to, backup)
    assert.same(contents(source), contents((desk.open(backup))))
  end)

  it("keeps its log short, and loses no entry by that", function()
    open()
    local function envelope(number, data)
      return { key = fixtures.stream():at(number), data = data }
    end
    local function copy(copy_log, envelopes)
      assert(copy_log:intend(envelopes))
      for _, written in ipairs(envelopes) do
        copy_log:confirm(written)
      end
    end
    local copy_log, many = assert(CopyLog.load(source, nil, target, {})), {}
    for number = 1, 10500 do
      many[number] = envelope(number, "first")
    end
    copy(copy_log, many)
    for round = 1, 200 do
      copy(copy_log, { envelope(1, "round " .. round) })
    end
    assert.is_true(#target:keys():all() < 100)

    copy_log = assert(CopyLog.load(source, nil, target, {}))
    assert.equal("own", copy_log:origin(envelope(1, "round 200")))
    assert.equal("changed", copy_log:origin(envelope(1, "first")))
    assert.is_nil(copy_log:origin(envelope(0, "first")))
    for number = 2, #many do
      assert(copy_log:origin(many[number]) == "own", number)
    end
  end)

  it("carries a named follower's records, so that it does not silently start anew", function()
    open()
    play(host, 1)
    local function index(where)
      return where:states(BARE.name):follow(function() end, { name = "index", from = "beginning" })
    end
    local process =
      shell.background("exec " .. desk.command("copy", from, to, "--follow", "--until-quiet", "2s"))
    process.read()
    local follower = assert(index(host))
    assert(follower:caught_up())
    assert(follower:stop())
    process.finish()
    assert.same(contents(source), contents(target))
    assert.equal("foreign_position", select(3, index(target_host)).reason)
  end)
end)
