-- The lease's decisions, over hours that take no time.
local rules = require("tributary.lease.rules")

local WALL = 1800000000

describe("a newcomer", function()
  local function claim(fields)
    return require("spec.support.fixtures").merge(
      { holder = "old", duration = 15, stamp = WALL },
      fields
    )
  end

  it("asks, and takes after one duration by its own clock, whatever the wall clock says", function()
    for _, wall in ipairs({ WALL, WALL - 3600 }) do
      local watch = {}
      assert.equal("ask", rules.approach(claim(), "me", watch, 100, wall))
      assert.equal("wait", rules.approach(claim({ request = "me" }), "me", watch, 101, wall))
      assert.equal("ask", rules.approach(claim(), "me", watch, 110, wall))
      assert.equal("wait", rules.approach(claim({ request = "me" }), "me", watch, 115.9, wall))
      assert.equal("take", rules.approach(claim({ request = "me" }), "me", watch, 116, wall))
    end
  end)

  it("gives a lease that looks abandoned time for one check", function()
    local watch, asked = {}, claim({ request = "me" })
    assert.equal("wait", rules.approach(asked, "me", watch, 100, WALL + 901))
    assert.equal("wait", rules.approach(asked, "me", watch, 105.1, WALL + 901))
    assert.equal("take", rules.approach(asked, "me", watch, 107.5, WALL + 901))
    assert.is_false(rules.looks_abandoned(asked, WALL + 900))
  end)

  it(
    "times another's request too, starts again if that is withdrawn, and loses to a new holder",
    function()
      local watch = {}
      assert.equal("wait", rules.approach(claim({ request = "other" }), "me", watch, 100, WALL))
      assert.equal("ask", rules.approach(claim(), "me", watch, 120, WALL))
      assert.equal("wait", rules.approach(claim({ request = "me" }), "me", watch, 121, WALL))
      assert.equal("lost", rules.approach(claim({ holder = "other" }), "me", watch, 122, WALL))
    end
  )
end)

describe("a holder", function()
  it("checks three times a duration for ten hours, and stamps at least every twenty", function()
    local plan, now, checks, saves, longest = rules.plan(15, 30, 0, 0.3), 0, 0, 0, 0
    while rules.next_due(plan, now, false) <= 36000 do
      now = rules.next_due(plan, now, false) + 0.01 -- a keeper is always a little late
      checks = checks + (rules.take_check(plan, now) and 1 or 0)
      saves = saves + (now >= plan.save_at and 1 or 0)
      rules.saved(plan, now)
      if rules.chore(plan, {}, now) == "stamp" then
        longest, plan.stamped_at = math.max(longest, now - plan.stamped_at), now
      end
    end
    assert.same({ 7200, 1200 }, { checks, saves })
    assert.is_true(longest > 280 and longest <= 300)
  end)

  it("honours a request, unless it is old and was found after a long silence", function()
    for _, case in ipairs({
      { 5, 3600, "hand_over" },
      { 3600, 5, "hand_over" },
      { 3600, 3000, "stamp" },
    }) do
      local plan, claim = rules.plan(15, 30, 0, 0), { request = "new", asked_at = WALL - case[2] }
      rules.heard(plan, claim, case[1], WALL)
      assert.equal(case[3], rules.chore(plan, claim, case[1]))
    end
  end)
end)
