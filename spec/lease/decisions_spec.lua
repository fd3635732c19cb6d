-- The lease's decisions, over hours that take no time.
local agenda = require("tributary.lease.agenda")
local holder_phases = require("tributary.lease.holder_phases")
local merge = require("tributary.support.tables").merge
local newcomer = require("tributary.lease.newcomer")
local transaction_phases = require("tributary.lease.transaction.phases")

local WALL = 1800000000

local function view(writes, claim, bytes)
  return {
    etag = "e" .. writes,
    header = {
      life = "l",
      writes = writes,
      lease = merge({ holder = "old", duration = 15, stamp = WALL }, claim),
    },
    state = { bytes = bytes or "{}" },
  }
end

describe("a newcomer", function()
  local watch

  before_each(function()
    watch = { id = "me", asks = "request", holder = "old", asked_in = 2 }
  end)

  local function move(found, now, wall)
    local next_move
    next_move, watch.silence = newcomer.next(watch, found, now, wall or WALL)
    return next_move
  end

  for _, wall in ipairs({ WALL, WALL - 3600 }) do
    it("takes after one duration by its own clock, at the wall time " .. wall, function()
      local asked = view(2, { request = "me" })
      assert.same(
        { "wait", "wait", "take" },
        { move(asked, 101, wall), move(asked, 115.9, wall), move(asked, 116, wall) }
      )
    end)
  end

  it("gives a lease that looks abandoned time for one check", function()
    local asked, late = view(2, { request = "me" }), WALL + 901
    assert.same(
      { "wait", "wait", "take" },
      { move(asked, 100, late), move(asked, 105.1, late), move(asked, 107.5, late) }
    )
  end)

  it("waits for as long as the holder writes, but not for other writers", function()
    assert.equal("wait", move(view(2, { request = "me" }), 100))
    assert.equal("wait", move(view(3, { request = "me" }, "[]"), 115))
    assert.equal("wait", move(view(4, { request = "me", stamp = WALL + 1 }, "[]"), 130))
    assert.equal("take", move(view(5, { request = "me", stamp = WALL + 1 }, "[]"), 145))
  end)

  it(
    "asks again if the request is gone, and loses only to a holder who came after it asked",
    function()
      assert.equal("ask", move(view(3), 100))
      assert.equal("ask", move(view(1, { holder = "older" }), 101))
      assert.equal("lost", move(view(4, { holder = "other" }), 102))
      watch = { id = "me", asks = "request" }
      assert.equal("ask", move(view(4, { holder = "other", request = "third" }), 103))
    end
  )

  it(
    "that only doubts leaves a holder alone who has answered, or does not look abandoned",
    function()
      watch.asks = "doubt"
      assert.equal("wait", move(view(2, { doubt = "me" }), 100, WALL + 901))
      assert.equal("lost", move(view(3), 101, WALL + 901))
      assert.equal("lost", move(view(2, { doubt = "me" }), 102, WALL + 900))
    end
  )
end)

describe("a holder", function()
  local holder

  before_each(function()
    holder = holder_phases.new("old", view(5), { duration = 15, autosave = 30 }, 0, 0.3)
  end)

  local function tell(name, now, found)
    local before = merge(holder)
    local action, changes =
      holder_phases.next(holder, { name = name, view = found, sent_at = now, wall = WALL }, now)
    assert.same(before, holder)
    holder = merge(holder, changes)
    return action
  end

  it("looks after a notice until it has seen that write, or for a duration", function()
    holder =
      holder_phases.new("old", view(5), { duration = 15, autosave = 900, interval = 1 }, 0, 0.3)
    local function next_look_after(now, found)
      assert.equal("read", tell("due", now))
      tell("seen", now, found)
      return agenda.due_at(holder) - now
    end
    local function notice(writes, now)
      local _, changes = holder_phases.next(holder, { name = "notice", writes = writes }, now)
      holder = merge(holder, changes)
      return holder.has_news
    end
    assert.is_true(next_look_after(4, view(5)) > 100)
    assert.same({ false, true }, { notice(5, 10), notice(6, 10) })
    assert.equal(1, next_look_after(10, view(5)))
    assert.is_true(next_look_after(11, view(6)) > 100)
    notice(7, 20)
    assert.equal(1, next_look_after(34, view(6)))
    assert.is_true(next_look_after(35, view(6)) > 100)
  end)

  it("with `touch`, autosaves once for each touch, in its own rhythm", function()
    holder =
      holder_phases.new("old", view(5), { duration = 900, autosave = 30, needs_touch = true }, 0, 0)
    assert.is_nil(tell("due", 40))
    tell("touch", 40)
    assert.same({ 60, "autosave" }, { agenda.due_at(holder), tell("due", 60) })
    assert.is_nil(tell("due", 90))
  end)

  it("checks three times a duration for ten hours, and stamps at least every twenty", function()
    local counts, longest = { read = 0, autosave = 0, stamp = 0 }, 0
    while agenda.due_at(holder) <= 36000 do
      local now = agenda.due_at(holder) + 0.01 -- upkeep is always a little late
      local action = tell("due", now)
      while action do
        counts[action] = counts[action] + 1
        if action ~= "read" and agenda.owes_write(holder, now) then
          longest = math.max(longest, now - holder.stamped_at)
          tell("landed", now, holder.view)
        end
        action = tell(action == "read" and "checked" or "saved", now)
      end
    end
    assert.same({ 7200, 1200 }, { counts.read, counts.autosave })
    assert.is_true(longest > 280 and longest <= 300)
  end)

  for _, case in ipairs({ { 5, 3600, "let_go" }, { 3600, 5, "let_go" }, { 3600, 3000, "stamp" } }) do
    local silence, age, action = case[1], case[2], case[3]
    it(
      ("answers a request of %d s, found after %d s, with %s"):format(age, silence, action),
      function()
        holder.save_at = math.huge
        tell("seen", silence, view(6, { request = "new", asked_at = WALL - age }))
        assert.equal(action, tell("checked", silence))
      end
    )
  end

  it("believes that its record is missing only once a write has been refused", function()
    assert.same({}, { tell("seen", 1, {}), tell("seen", 2, {}) })
    assert.equal("stamp", tell("checked", 2))
    tell("outraced", 2)
    assert.same({ "finish", "deleted" }, { tell("seen", 2, {}), holder.ending })
  end)

  it("gives a replica that is behind two seconds to catch up", function()
    tell("seen", 1, view(4))
    tell("outraced", 1)
    assert.is_nil(tell("seen", 2.9, view(4)))
    assert.same({ "finish", "taken" }, { tell("seen", 3, view(4)), holder.ending })
  end)

  it("ends at once if a later record lacks its last write", function()
    assert.same({ "finish", true }, { tell("seen", 1, view(50, nil, "[]")), holder.is_rewound })
  end)

  it(
    "ends when a pending state that it has settled is back, and so never writes half of one",
    function()
      local found = view(5)
      found.etag, found.header.pending, found.pending = "another", { id = "t" }, { bytes = "[]" }
      assert.same({ "finish", true }, { tell("seen", 1, found), holder.is_rewound })
    end
  )

  it("lets go at whatever step of a round a release finds it", function()
    tell("leave", 1)
    for _, event in ipairs({
      "due",
      "poll",
      "save",
      "checked",
      "settled",
      "delivered",
      "saved",
      "tidied",
      "traded",
    }) do
      assert.equal("let_go", tell(event, 1), event)
    end
  end)
end)

describe("a transaction", function()
  local function play(events)
    local phase = "queued"
    for event in events:gmatch("%S+") do
      phase = transaction_phases.next(phase, event)
    end
    return phase
  end

  it("prepares again after a fence, and cannot be aborted once it has committed", function()
    assert.equal("preparing", play("turn prepared fenced marked"))
    assert.equal("committed", play("turn prepared fenced prepared marked impossible"))
    assert.equal("settled", play("turn prepared marked rolled_forward"))
    assert.equal("aborted", play("turn refused prepared marked heard"))
  end)
end)
