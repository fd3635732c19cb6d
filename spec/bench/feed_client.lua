-- This library's side of feed.lua. It gives the CPU seconds of catching up, after a shorter feed to warm
-- up, and the peak KiB.
local memory = require("spec.support.memory")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.PLAYER.V1", brook_name = "GAME.WORLD.PLAYER", history = false }

return function(connection_string, kind, changes, page_size)
  local function open(count)
    if kind == "items" then
      return assert(tributary.cosmos_client(connection_string)):container("bench", count)
    end
    local options = { connection_string = connection_string, types = { PLAYER }, read_only = true }
    return assert(tributary.open("cosmos:bench/" .. count, options)):states(PLAYER.name)
  end

  local function run(source, count)
    local feed, sum = source:changes({ from = "beginning", page_size = tonumber(page_size) }), 0
    repeat
      local rows = assert(feed:page())
      for _, row in ipairs(rows) do
        sum = sum + (row._lsn or row.state.score)
      end
    until not rows[1]
    assert(sum == count * (count / 8 + 1) / 2, "rows are missing")
  end
  run(open("16000"), 16000)
  local source = open(changes)
  local cpu = os.clock()
  run(source, tonumber(changes))
  return os.clock() - cpu, memory("VmHWM")
end
