local Call = require("tributary.driver.call")
local games = require("spec.support.game")
local recovery = require("tributary.record.recovery")
local settle = require("tributary.lease.settling")
local tributary = require("tributary")

describe("an earlier holder's mark", function()
  local game = games.on("SQLite")

  it("is settled though each round has time for only one of the records that it names", function()
    local players, others = game.server(), {}
    for position, id in ipairs({ "a", "b", "c" }) do
      others[position] = tostring(players:stream(id))
    end
    local holder = game.join(players, "p")._holder
    holder.view.header.marks = { { id = "trade", others = others } }

    local roll_forward, has_time = recovery.roll_forward, nil
    finally(function()
      recovery.roll_forward, holder.view.header.marks = roll_forward, nil
    end)
    function recovery.roll_forward(...)
      if not has_time then
        return (select(3, tributary.failure("timeout", "the round is over")))
      end
      has_time = false
      return roll_forward(...)
    end
    for round = 1, 3 do
      has_time = true
      settle(holder, Call.begin())
      assert.equal(round == 3, holder.marks.trade == true)
    end
  end)
end)
