-- A player as games keep one: inventory rows with floats, and keyed quests. 400 rows are 60 KB.
local json = require("tributary").json

local KINDS = { "sword", "shield", "potion", "scroll", "helmet", "arrow", "ring", "bread" }
local STAGES = { "offered", "accepted", "completed", "failed" }

return function(rows)
  local seed = 1
  local function draw(count)
    seed = seed * 16807 % 2147483647
    return seed % count + 1
  end
  local player = { name = "Åsa the Bold", gold = 125, inventory = json.array(), quests = {} }
  for row = 1, rows do
    player.inventory[row] = {
      id = draw(100000),
      kind = KINDS[draw(#KINDS)],
      count = draw(99),
      durability = draw(1000003) / 1000003,
      weight = draw(400) / 20 + 0.025,
    }
    player.quests["quest_" .. row] =
      { stage = STAGES[draw(#STAGES)], step = draw(20), tracked = draw(2) == 1 }
  end
  return player
end
