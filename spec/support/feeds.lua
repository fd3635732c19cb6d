-- What the specs of feeds and followers share.
local assert = require("luassert")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local ranged = require("spec.support.ranged")
local tributary = require("tributary")

local feeds = {}

feeds.STORES = { "Cosmos", "SQLite" }

-- Every row until it has caught up, and the last continuation.
function feeds.drain(feed)
  local all = {}
  while true do
    local rows, continuation = assert(feed:page())
    if not rows[1] then
      return all, continuation
    end
    for _, row in ipairs(rows) do
      all[#all + 1] = row
    end
  end
end

-- The gold in each entity's last row. It checks that sequences rise.
function feeds.gold(rows)
  local gold, sequences = {}, {}
  for _, row in ipairs(rows) do
    assert.is_true(row.sequence > (sequences[row.entity_id] or -1), "a sequence did not rise")
    gold[row.entity_id], sequences[row.entity_id] = row.state.gold, row.sequence
  end
  return gold
end

function feeds.set(players, id, gold)
  assert(players:update(id, function()
    return { gold = gold }
  end))
end

-- Gives "p1" to "p<count>" that gold, and returns it by id.
function feeds.fill(players, count, gold)
  local expected = {}
  for number = 1, count do
    feeds.set(players, "p" .. number, gold)
    expected["p" .. number] = gold
  end
  return expected
end

-- A handler that keeps the gold with the highest sequence, and counts rows.
function feeds.sink()
  local sink, sequences = { gold = {}, rows = 0 }, {}
  function sink.handler(rows)
    for _, row in ipairs(rows) do
      sink.rows = sink.rows + 1
      if row.sequence > (sequences[row.entity_id] or -1) then
        sink.gold[row.entity_id], sequences[row.entity_id] = row.state.gold, row.sequence
      end
    end
  end
  return sink
end

-- See the gateway's `repartition`. SQLite has one range, whatever is asked.
function feeds.repartition(store_name, gateway, how)
  if store_name == "Cosmos" then
    ranged.change(gateway, fixtures.merge({ container = "saves" }, how))
  end
end

-- A frame as a server would have left it.
function feeds.frame(header, gold, pending_gold)
  local function part(amount)
    return amount and { encoding = frame.PLAIN, bytes = ('{"gold":%d}'):format(amount) }
  end
  header = fixtures.merge({ life = "life", writes = 1, write_ids = { "w" } }, header)
  return frame.write(tributary.json.encode(header), part(gold), part(pending_gold))
end

-- The leaves among a named follower's records: how many each member holds, sorted; and how many are free.
function feeds.shares(store, name)
  local by_member, free, counts = {}, 0, {}
  local filter = { snapshot_storage_name = "TRIBUTARY.FOLLOWER.V1", reducers_hash = name }
  for key in store:keys(filter):each() do
    local parts = frame.read(assert(store:read(key)).data)
    local checkpoint = parts.state and tributary.json.decode(parts.state.bytes) or {}
    if tributary.json.decode(parts.header).lease and checkpoint.member and not checkpoint.cuts then
      by_member[checkpoint.member] = (by_member[checkpoint.member] or 0) + 1
    elseif not checkpoint.cuts then
      free = free + 1
    end
  end
  for _, count in pairs(by_member) do
    counts[#counts + 1] = count
  end
  table.sort(counts)
  return counts, free
end

return feeds
