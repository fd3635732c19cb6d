-- This library's side of queries.lua. It gives the CPU seconds of one query, after a smaller one to
-- warm up, and the peak KiB.
local memory = require("spec.support.memory")
local tributary = require("tributary")

return function(connection_string, sql, rows, page_size)
  local client = assert(tributary.cosmos_client(connection_string))
  local function run(count)
    local options, seen = { cross_partition = true, page_size = tonumber(page_size) }, 0
    for player in client:container("bench", count):query(sql, options):each() do
      assert(player.score == seen, "the order is wrong")
      seen = seen + 1
    end
    assert(seen == tonumber(count), "rows are missing")
  end
  run("16000")
  local cpu = os.clock()
  run(rows)
  return os.clock() - cpu, memory("VmHWM")
end
