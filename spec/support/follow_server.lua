-- lua spec/support/follow_server.lua STORE follow
-- lua spec/support/follow_server.lua STORE write ROUND WRITES
-- A real process that follows the players into "cosmos:db/sink", or one that writes them and then dies in a
-- trade. Each prints whatever must never happen. A player's gold only rises.
local frame = require("tributary.core").frame
local tributary = require("tributary")

local address, role, round, writes = ...
local LIFETIME, PLAYERS, WRITERS = 1800, 200, 8
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { duration = 1 } }
local COPY = { name = "GAME.WORLD.COPY.V1", history = false }

function PLAYER.default()
  return { gold = 0 }
end

local options = { types = { PLAYER, COPY }, logger = tributary.logger(function() end) }
local host = assert(tributary.open(address, options))
local players = host:states(PLAYER.name)
local random = require("spec.support.random")(math.floor(tributary.now() * 1000) % 2 ^ 30)
io.stdout:setvbuf("line")

local function follow()
  local copies, last = assert(tributary.open("cosmos:db/sink", options)):states(COPY.name), {}
  local function copy(row)
    local before = last[row.entity_id] or row
    if row.state.gold < before.state.gold or row.sequence < before.sequence then
      print("an older state after a newer: " .. row.entity_id)
    elseif row.state.is_doomed then
      print("a trade that was not committed: " .. row.entity_id)
    end
    last[row.entity_id] = row
    return copies:update(row.entity_id, function(old)
      if old and old.sequence >= row.sequence then
        return false
      elseif old and old.gold > row.state.gold then
        print("a higher sequence with an older state: " .. row.entity_id)
      end
      return { gold = row.state.gold, sequence = row.sequence }
    end)
  end
  assert(players:follow(function(rows)
    local jobs, breaks_at = {}, random(10) == 1 and random(#rows)
    for position, row in ipairs(rows) do
      jobs[position] = function()
        assert(position ~= breaks_at, "the handler broke")
        return copy(row)
      end
    end
    return tributary.all(jobs, { concurrency = 8 })
  end, { name = "copies", from = "beginning", interval = 0.05, duration = 1.5 }))
  tributary.sleep(LIFETIME)
end

local function acquire_pair(name)
  return { assert(players:acquire(name .. "a")), assert(players:acquire(name .. "b")) }
end

local function trade(pair, is_doomed)
  for _, lease in ipairs(pair) do
    lease.state.gold, lease.state.is_doomed = lease.state.gold + 1, is_doomed
  end
  assert(host:save_together(pair))
end

-- The commit is the write that has a mark.
local function die_in_a_trade(commits)
  local pair, store =
    acquire_pair("dying" .. round % 4), host.services:get("snapshot_storage_provider")
  local write = store.write
  function store.write(self, key, envelope, terms)
    local is_commit = frame.read(envelope.data).header:find('"marks"')
      and frame.read(envelope.data).state.bytes:find(('"round":%d'):format(round))
    if is_commit and not commits then
      os.exit(true)
    end
    local etag, message, failure = write(self, key, envelope, terms)
    if is_commit and etag then
      os.exit(true)
    end
    return etag, message, failure
  end
  pair[1].state.round, pair[2].state.round = round, round
  trade(pair, not commits or nil)
  print("it survived its trade")
end

local function write()
  local left, jobs = tonumber(writes), {}
  for number = 1, WRITERS do
    jobs[number] = function()
      local pair = number <= 2 and acquire_pair("trader" .. number)
      while left > 0 do
        left = left - 1
        if pair then
          trade(pair)
        else
          assert(players:update("p" .. random(PLAYERS), function(player)
            player.gold = player.gold + 1
            return player
          end, { max_attempts = 100 }))
        end
      end
      return not pair or pair[1]:release() and pair[2]:release()
    end
  end
  assert(tributary.all(jobs))
  round = tonumber(round)
  die_in_a_trade(round % 3 ~= 0)
end

tributary.loop():spawn(role == "follow" and follow or write):wait({ timeout = LIFETIME })
