-- The pure parts of a follower.
local progress = require("tributary.feed.progress")
local random = require("spec.support.random")
local sharing = require("tributary.feed.sharing")
local undecided = require("tributary.feed.undecided")

describe("sharing", function()
  local function sightings(owners, me)
    local seen = {}
    for span, owner in ipairs(owners) do
      local claim = owner and { holder = "h" .. span, duration = 10 } or nil
      seen[span] =
        { id = span, writes = 1, member = owner or nil, claim = claim, is_mine = owner == me }
    end
    return seen
  end

  it("ends even from any start, and then moves nothing", function()
    local pick = random(5)
    for _ = 1, 300 do
      local members, owners, has_moved, turns = pick(7), {}, true, 0
      for span = 1, pick(20) do
        owners[span] = pick(4) > 1 and pick(pick(members))
      end
      while has_moved do
        has_moved, turns = false, turns + 1
        for me = 1, members do
          local seen = sightings(owners, me)
          for _, chosen in
            ipairs(sharing.choose(seen, sharing.watch({}, seen, 0), 0, pick(100) / 100))
          do
            owners[chosen.id], has_moved = me, true
          end
        end
        assert.is_true(turns <= 5)
      end
      for me = 1, members do
        local count = 0
        for _, owner in ipairs(owners) do
          count = count + (owner == me and 1 or 0)
        end
        assert.is_true(math.abs(count - #owners / members) < 1)
      end
    end
  end)

  it(
    "goes for a span whose record has stood still for a duration, or two if it is asked for",
    function()
      local seen = sightings({ "a", "b", "c" }, "me")
      local stillness = sharing.watch({}, seen, 0)
      seen[2].claim.request, seen[3].writes = "somebody", 2
      stillness = sharing.watch(stillness, seen, 15)
      assert.same({}, sharing.choose(seen, stillness, 10, 0))
      assert.same({ seen[1] }, sharing.choose(seen, stillness, 15, 0))
      assert.same({ seen[1], seen[2] }, sharing.choose(seen, stillness, 21, 0))
    end
  )

  it("cuts a span only at bounds that lie inside it", function()
    local ranges = { { min = "" }, { min = "1000" }, { min = "18" }, { min = "2" } }
    local span = { min = "10", max = "200" }
    assert.same(
      { { min = "10", max = "18" }, { min = "18", max = "200" } },
      sharing.divide(span, sharing.cuts(span, ranges))
    )
    assert.same({}, sharing.cuts(span, { { min = "", max = "FF" } }))
  end)
end)

describe("progress", function()
  it(
    "stays behind a record that is put off, but not behind those that later passes put off",
    function()
      local now, reached = progress.NONE, {}
      for pass, names in ipairs({ {}, { "a" }, { "a", "b" }, { "c" }, { "d" }, {} }) do
        now = progress.after(progress.after(now, names), {}, { at = pass })
        reached[pass] = now.caught_up.at
      end
      assert.same({ 1, 1, 1, 3, 4, 6 }, reached)
    end
  )
end)

describe("an undecided record", function()
  local entry = undecided.new({ etag = "e", header = { lease = { duration = 15 } } }, 7, 100)

  it("is shown at once if it is committed, and any other answer may be stale at first", function()
    assert.same({ "pending" }, { undecided.next(entry, "committed", 100) })
    for _, finding in ipairs({ "moved_on", "open", "aborted" }) do
      assert.same({ nil, entry }, { undecided.next(entry, finding, 102) })
    end
  end)

  it("is checked ever more rarely once it is overdue, and at least hourly", function()
    local _, kept = undecided.next(entry, "open", 103)
    for wall, pause in pairs({ [115] = 1, [116] = 16, [132] = 32, [99999] = 3600 }) do
      assert.equal(pause, undecided.pause(kept, wall))
    end
  end)

  it("later shows its current state once, and is kept while it can still commit", function()
    assert.same({}, { undecided.next(entry, "moved_on", 103) })
    assert.same({ "current" }, { undecided.next(entry, "aborted", 103) })
    local state, kept = undecided.next(entry, "open", 103)
    assert.equal("current", state)
    assert.same({ nil, kept }, { undecided.next(kept, "open", 9999) })
    assert.same({}, { undecided.next(kept, "aborted", 104) })
    assert.same(
      { false, true },
      { undecided.is_overdue(kept, 115), undecided.is_overdue(kept, 116) }
    )
  end)
end)
