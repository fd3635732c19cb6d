-- The JSON codec beside lua-cjson, and zstd. Each figure is the median of rounds that take turns.
local cjson = require("cjson")
local frame = require("tributary.core").frame
local json = require("tributary").json
local new_player = require("spec.support.player")
local report = require("spec.bench.report")

local ROUNDS, ROWS_IN_A_ROUND = 101, 8000

local function microseconds(cases, times)
  local samples, medians = {}, {}
  for round = 1, ROUNDS do
    for position, case in ipairs(cases) do
      collectgarbage()
      local started = os.clock()
      for _ = 1, times do
        case[1](case[2])
      end
      samples[position] = samples[position] or {}
      samples[position][round] = (os.clock() - started) / times * 1e6
    end
  end
  for position, all in ipairs(samples) do
    medians[position] = report.percentile(all, 0.5)
  end
  return medians
end

local function beside(ours, theirs)
  return ("%.0f of %.0f (%.2f)"):format(ours, theirs, ours / theirs)
end

local lua = rawget(_G, "jit") and "LuaJIT" or _VERSION
report.headings({ lua .. ", bytes", "Encode", "Decode", "With zstd, bytes", "Compress", "Expand" })
for _, rows in ipairs({ 27, 400, 6700 }) do
  local player = new_player(rows)
  local text = json.encode(player)
  local packed = frame.compress(text)
  local times = microseconds({
    { json.encode, player },
    { cjson.encode, player },
    { json.decode, text },
    { cjson.decode, text },
    { frame.compress, text },
    { frame.expand, packed },
  }, math.floor(ROWS_IN_A_ROUND / rows))
  report.row({
    #text,
    beside(times[1], times[2]),
    beside(times[3], times[4]),
    #packed,
    ("%.0f"):format(times[5]),
    ("%.0f"):format(times[6]),
  })
end
