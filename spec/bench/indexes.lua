-- Searches among 1,000,000 players on SQLite; and what a save costs, here and in an earlier commit.
-- The arguments are the number of players, and that commit.
local frame = require("tributary.core").frame
local release = require("spec.support.release")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYERS, EARLIER = tonumber(arg[1]) or 1000000, arg[2] or "aaec529"
local GUILDS, REGIONS, AT_ONCE, SAVE_ROUNDS = math.floor(PLAYERS / 50), 10, 2000, 9
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, indexes = {} }
for _, name in ipairs({ "score", "guild", "region" }) do
  PLAYER.indexes[name] = function(player)
    return player[name]
  end
end

-- It writes frames as an import would, since a first save takes two writes.
local function fill(host, players)
  local store = host.services:get("snapshot_storage_provider")
  local loop, last = tributary.loop(), 0
  local function write_some()
    while last < PLAYERS do
      last = last + 1
      local state =
        { score = last * 7919 % PLAYERS, guild = "g" .. last % GUILDS, region = last % REGIONS }
      local header =
        { life = "l", writes = 1, write_ids = { "w" }, indexed = state, indexed_in = 1 }
      local stored = { bytes = tributary.json.encode(state), encoding = frame.PLAIN }
      assert(store:write(players:stream(("p%07d"):format(last)):at(0), {
        data = frame.write(tributary.json.encode(header), stored),
        data_content_type = "application/vnd.tributary.frame",
      }, { timeout = 600 }))
    end
  end
  for _ = 1, AT_ONCE do
    loop:spawn(write_some)
  end
  assert(loop:run())
  loop:close()
  assert(players:count() == PLAYERS)
end

local function searches()
  local store = "sqlite:" .. shell.folder() .. "/game.db"
  local host = assert(tributary.open(store, { types = { PLAYER } }))
  local players = host:states(PLAYER.name)
  fill(host, players)
  collectgarbage()
  local function top(where, expected)
    local query = { where = where, order_by = "score", descending = true, limit = 100 }
    return function()
      assert(#players:find(query):all() == expected)
    end
  end
  local function rank(wanted)
    return function()
      assert(players:count({ where = { score = { above = PLAYERS - wanted } } }) + 1 == wanted)
    end
  end

  report.headings({
    ("Milliseconds, among %d players"):format(PLAYERS),
    "Median",
    "99th percentile",
    "Longest",
  })
  for _, case in ipairs({
    { "The top 100", top(nil, 100) },
    { "A guild of 50, by score", top({ guild = "g7" }, 50) },
    { "The top 100 of a region, which has a tenth", top({ region = 3 }, 100) },
    { "My rank, at number 1,000", rank(1000) },
    { "My rank, half-way down", rank(math.floor(PLAYERS / 2)) },
  }) do
    local times = {}
    for round = 1, 200 do
      local started = tributary.now()
      case[2]()
      times[round] = (tributary.now() - started) * 1000
    end
    report.row({ case[1], report.spread(times) })
  end
  assert(host:stop())
end

-- In memory, so that the disk does not hide the work. It prints microseconds of CPU for one save.
local SAVER = [[
local tributary, kind = require("tributary"), ...
local definition = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = kind ~= "bare" }
definition.indexes = kind == "indexed" and {
  score = function(player) return player.score end,
  guild = function(player) return player.guild end,
} or nil
local players = assert(tributary.open("sqlite::memory:", { types = { definition } })):states(definition.name)
local record = { entity_id = "p", state = { guild = "red", text = ("x"):rep(4096) } }
local SAVES, started = 10000, os.clock()
for score = 1, SAVES do
  record.state.score = score
  assert(players:save(record))
end
print((os.clock() - started) / SAVES * 1e6)
]]

local function saves()
  local script, earlier = shell.file(SAVER), shell.command("env", release.build(EARLIER))
  report.headings({ "Microseconds of CPU for a save of 4 KB, the least of 9", EARLIER, "Now" })
  for _, case in ipairs({
    { "Bare", "bare", earlier },
    { "A frame, without indexes", "framed", earlier },
    { "A frame with two indexes, one of which changes", "indexed" },
  }) do
    local function least(so_far, program)
      local command = program .. " " .. shell.command(shell.lua, script, case[2])
      return math.min(so_far or math.huge, tonumber((shell.check(command))))
    end
    local before, now
    for _ = 1, SAVE_ROUNDS do
      before, now = case[3] and least(before, case[3]), least(now, "env")
    end
    report.row({ case[1], before and ("%.1f"):format(before) or "", ("%.1f"):format(now) })
  end
end

searches()
saves()
