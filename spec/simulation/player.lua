-- A player's state. Each change of gold or items is also written in its journal.
local tributary = require("tributary")

local player = { STARTING_GOLD = 100 }

-- By state, for `touch`.
player.leases = setmetatable({}, { __mode = "kv" })

local function touch(state)
  if player.leases[state] then
    player.leases[state]:touch()
  end
end

function player.new(born)
  return {
    born = born,
    gold = player.STARTING_GOLD,
    items = tributary.json.array(),
    journal = tributary.json.array(),
  }
end

function player.rename_gold(state)
  state.coins, state.gold = state.gold, nil
  return state
end

local function pay(state, gold)
  local purse = state.coins and "coins" or "gold"
  state[purse] = state[purse] + gold
end

function player.note(state, entry, gold)
  pay(state, gold)
  table.insert(state.journal, entry)
end

function player.give(state, item)
  state.items[#state.items + 1] = item or nil
end

function player.put_back(state, entry, gift)
  pay(state, gift.gold)
  player.give(state, gift.item)
  for position = #state.journal, 1, -1 do
    if state.journal[position] == entry then
      table.remove(state.journal, position)
    end
  end
end

function player.take_message(state, message)
  player.note(state, message.id .. (message.item ~= nil and ":got" or ":reward"), message.gold)
  player.give(state, message.item)
end

-- Counts a change, so that a stored state shows how many of its holder's changes it has.
function player.edit(state)
  state.edits = state.edits + 1
  touch(state)
end

-- JSON cannot hold a function.
function player.spoil(state)
  state.junk = print
  player.edit(state)
end

function player.mend(state)
  state.junk = nil
  touch(state)
end

return player
