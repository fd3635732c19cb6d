local Call = require("tributary.driver.call")
local games = require("spec.support.game")
local tables = require("tributary.support.tables")
local writes = require("tributary.lease.writes")

describe("a holder's write", function()
  local game = games.on("SQLite")

  -- As when one player's `acquire` finishes a transaction, and so writes another's record.
  it("goes in upkeep's lane, also for a caller who is in the game's", function()
    local holder = game.join(game.server(), "p")._holder
    local send, is_upkeep = holder.entity.send, nil
    function holder.entity.send(entity, call, write)
      is_upkeep = is_upkeep or call.upkeep or false
      return send(entity, call, write)
    end
    assert.is_nil(writes.write(holder, Call.begin(), tables.merge))
    assert.is_true(is_upkeep)
  end)
end)
