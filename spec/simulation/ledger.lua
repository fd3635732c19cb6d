-- What must be true of a history, judged from the store and from what callers were told.
local core = require("tributary.core")
local game = require("spec.simulation.game")

local Ledger = {}
Ledger.__index = Ledger

local GOLD_MADE = { earned = 1, reward = 1, bought = -1 }

local function open(version)
  local frame = version.data and assert(core.frame.read(version.data))
  return frame and core.json.decode(frame.header) or {},
    frame and frame.state and core.json.decode(frame.state.bytes) or nil
end

function Ledger.new()
  return setmetatable({ told = {}, lives = {}, erased = {}, latest = {} }, Ledger)
end

-- An acknowledgement stands whatever else was said of that id, and "unknown" over a refusal.
function Ledger:heard(entry, done, failure)
  local verdict = done and 3 or failure.code == "outcome_unknown" and 2 or 1
  self.told[entry] = math.max(self.told[entry] or 0, verdict)
end

function Ledger:watch(name, after)
  local old = self.latest[name] or { header = {} }
  local header, player = open(after)
  self.latest[name] = { header = header, player = player }
  if not after.data then
    assert(
      not old.header.pending and not old.header.marks,
      "a record was deleted in the middle of a transaction"
    )
    table.insert(self.lives, old)
    self.erased[old.player and old.player.born or false] = true
  elseif player then
    assert(not self.erased[player.born], "an erased player came back")
  end
  if old.player and after.data then
    assert(player and player.born == old.player.born, "a player was replaced")
    assert((player.tenure or 0) >= (old.player.tenure or 0), "two holders' saves interleaved")
    local last = #old.player.journal
    assert(player.journal[last] == old.player.journal[last], "a save overwrote another's change")
  end
end

-- Counts what one life of a player ended with. Unread mail was erased with it.
local function count(life, totals)
  local player, own = life.player or { journal = {}, items = {} }, {}
  local function add(entry, gold, items)
    local what = entry:match(":(%a+)")
    assert(not own[entry], entry .. " happened twice")
    own[entry], totals.entries[entry] = true, (totals.entries[entry] or 0) + 1
    totals.gold = totals.gold + gold - (GOLD_MADE[what] or 0)
    if what == "bought" then
      totals.made[entry:match("[^:]+") .. "@" .. player.born] = true
    end
    for _, item in ipairs(items) do
      totals.items[item] = (totals.items[item] or 0) + 1
    end
  end
  for _, entry in ipairs(player.journal) do
    add(entry, 0, {})
  end
  for _, letter in ipairs(life.header.mail or {}) do
    assert(not letter.pending, "a pending message is left")
    local message = core.json.decode(letter.body)
    add(
      message.id .. (message.item ~= nil and ":got" or ":reward"),
      message.gold,
      { message.item or nil }
    )
  end
  totals.gold = totals.gold
    + (life.player and (player.coins or player.gold) - game.STARTING_GOLD or 0)
  for _, item in ipairs(player.items) do
    totals.items[item] = (totals.items[item] or 0) + 1
  end
end

function Ledger:close(players)
  local totals = { entries = {}, items = {}, made = {}, gold = 0 }
  for _, name in ipairs(players) do
    local header = self.latest[name].header
    assert(
      not (header.marks or header.pending or header.mail or header.lease),
      "something is left in a header"
    )
    table.insert(self.lives, self.latest[name])
  end
  for _, life in ipairs(self.lives) do
    count(life, totals)
  end

  assert(totals.gold == 0, "gold appeared or vanished")
  for item in pairs(totals.made) do
    assert(totals.items[item] == 1, "an item was duplicated, or vanished")
  end
  for item in pairs(totals.items) do
    assert(totals.made[item], "an item appeared")
  end
  for entry, times in pairs(totals.entries) do
    local id, what, parties = entry:match("^(.-):(%a+)/?(%d*)")
    local other = totals.entries[id .. (what == "sent" and ":got" or ":sent")]
    assert(what ~= "traded" or times == tonumber(parties), "half of a trade happened")
    assert(
      (what ~= "sent" and what ~= "got") or (times == 1 and other == 1),
      "a gift was lost or doubled"
    )
    assert(what ~= "earned" or times == 1, "a change was applied twice")
  end
  for entry, verdict in pairs(self.told) do
    assert(verdict ~= 3 or totals.entries[entry], entry .. " was acknowledged, and did not happen")
    assert(verdict ~= 1 or not totals.entries[entry], entry .. " was refused, and happened")
  end
end

return Ledger
