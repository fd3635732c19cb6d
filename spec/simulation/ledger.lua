-- What must be true of a history, judged from the store and from what callers were told.
local core = require("tributary.core")
local player_state = require("spec.simulation.player")

local Ledger = {}
Ledger.__index = Ledger

local GOLD_MADE = { earned = 1, reward = 1, bought = -1 }
local GOLD_MOVED = { sent = -3, got = 3 }

-- A version's header, its player, and the bytes of its pending state.
function Ledger.open(version)
  local frame = version.data and assert(core.frame.read(version.data)) or {}
  return {
    header = frame.header and core.json.decode(frame.header) or {},
    player = frame.state and core.json.decode(frame.state.bytes) or nil,
    pending = frame.pending and frame.pending.bytes,
    version = version,
  }
end

function Ledger.new()
  return setmetatable(
    { told = {}, lives = {}, erased = {}, latest = {}, moves = {}, torn = {} },
    Ledger
  )
end

local function id_of(entry)
  return entry:match("^[^:@]+")
end

function Ledger:moved(id, item)
  self.moves[#self.moves + 1] = item and { id = id, item = item } or nil
end

-- An acknowledgement stands whatever else was said of that id, and "unknown" over a refusal.
function Ledger:heard(entry, done, failure)
  local verdict = done and 3 or failure.code == "outcome_unknown" and 2 or 1
  self.told[entry] = math.max(self.told[entry] or 0, verdict)
end

function Ledger:watch(name, record)
  local old, after, player = self.latest[name] or { header = {} }, record.version, record.player
  self.latest[name] = record
  if not after.data then
    assert(
      not old.header.pending and not old.header.marks,
      "a record was deleted in the middle of a transaction"
    )
    old.erased_by = after
    table.insert(self.lives, old)
    self.erased[old.player and old.player.born or false] = true
  elseif player then
    assert(not self.erased[player.born], "an erased player came back")
  end
  local newest = (record.header.mail or {})[#(old.header.mail or {}) + 1]
  if newest and core.json.decode(newest.body).must_exist then
    assert(
      player or record.pending or record.header.lease,
      "a message reached a player who did not exist"
    )
  end
  if old.player and after.data then
    assert(player and player.born == old.player.born, "a player was replaced")
    assert((player.tenure or 0) >= (old.player.tenure or 0), "two holders' saves interleaved")
    local last = #old.player.journal
    assert(player.journal[last] == old.player.journal[last], "a save overwrote another's change")
  end
end

local function journal_of(player)
  local entries = {}
  for _, entry in ipairs(player and player.journal or {}) do
    assert(not entries[entry], entry .. " happened twice")
    entries[entry] = true
  end
  return entries
end

-- A failover may keep any part of the operations that were being stored. `versions` are those of
-- one record, from the moment to which the store goes back.
function Ledger:tear(versions, are_lost)
  local kept = journal_of(Ledger.open(versions[1]).player)
  for _, version in ipairs(versions) do
    local record = Ledger.open(version)
    local stored = journal_of(record.player)
    for entry in pairs(are_lost and stored or {}) do
      self.torn[id_of(entry)] = self.torn[id_of(entry)] or not kept[entry]
    end
    for entry in pairs(journal_of(record.pending and core.json.decode(record.pending))) do
      self.torn[id_of(entry)] = self.torn[id_of(entry)] or not stored[entry]
    end
    for _, letter in ipairs(record.header.mail or {}) do
      if are_lost or letter.pending then
        self.torn[core.json.decode(letter.body).id] = true
      end
    end
  end
end

-- The record is the first of `versions` again, so an erasure among the others has not happened.
function Ledger:go_back(name, versions)
  for position = 2, #versions do
    for number = #self.lives, 1, -1 do
      local life = self.lives[number]
      if life.erased_by == versions[position] then
        self.erased[life.player and life.player.born or false] = nil
        table.remove(self.lives, number)
      end
    end
  end
  self.latest[name] = Ledger.open(versions[1])
end

-- Counts what one life of a player ended with. Unread mail was erased with it.
local function count(life, totals, torn)
  local player, own = life.player or { journal = {}, items = {} }, {}
  local function add(line, gold, items)
    local entry, traded = line:match("^([^=]+)=?(.*)")
    local what = entry:match(":(%a+)")
    assert(not own[entry], entry .. " happened twice")
    own[entry], totals.entries[entry] = true, (totals.entries[entry] or 0) + 1
    totals.gold = totals.gold + gold - (GOLD_MADE[what] or 0)
    if torn[id_of(entry)] then
      totals.gold = totals.gold - (tonumber(traded) or GOLD_MOVED[what] or 0)
    end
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
    + (life.player and (player.coins or player.gold) - player_state.STARTING_GOLD or 0)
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
    count(life, totals, self.torn)
  end
  local torn_items = {}
  for _, move in ipairs(self.moves) do
    torn_items[move.item] = torn_items[move.item] or self.torn[move.id]
  end
  for _, items in ipairs({ totals.made, totals.items }) do
    for item in pairs(items) do
      if torn_items[item] or self.torn[id_of(item)] then
        items[item] = nil
      end
    end
  end
  for _, entries in ipairs({ totals.entries, self.told }) do
    for entry in pairs(entries) do
      if self.torn[id_of(entry)] then
        entries[entry] = nil
      end
    end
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
