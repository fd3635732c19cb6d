-- Players with a score and a guild, and short ways to say what a search finds.
local assert = require("luassert")

local indexes = {}

function indexes.by(...)
  local functions = {}
  for _, name in ipairs({ ... }) do
    functions[name] = function(state)
      return state[name]
    end
  end
  return functions
end

function indexes.put(players, states)
  for id, state in pairs(states) do
    assert(players:update(id, function()
      return state
    end))
  end
end

-- The ids that a query finds, as one string: in its order, or sorted if it has none.
function indexes.ids(players, query)
  local ids = {}
  for row in players:find(query):each() do
    ids[#ids + 1] = row.entity_id
  end
  if not (query and query.order_by) then
    table.sort(ids)
  end
  return table.concat(ids, " ")
end

-- The values of every entity that has any, by id.
function indexes.all(players)
  local all = {}
  for row in players:find():each() do
    assert.is_nil(all[row.entity_id])
    all[row.entity_id] = row.values
  end
  return all
end

return indexes
