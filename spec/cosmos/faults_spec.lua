-- A seeded run through every kind of fault, against a model. TRIBUTARY_SPEC_FAULTS sets its length.
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local OPERATIONS = tonumber(os.getenv("TRIBUTARY_SPEC_FAULTS")) or 600
local ENTITIES, ROUNDS = 6, 4
-- Each lane is a caller with entities of its own. A script has one; the other drivers have more
-- than the loop has connections.
local LANES = (package.loaded.ngx or package.loaded["spec.loop"]) and 80 or 1

local FAULTS = {
  { status = 429, headers = { ["x-ms-retry-after-ms"] = 1 } },
  { status = 449 },
  { status = 503 },
  { status = 503, apply = true },
  { status = 408 },
  { status = 408, apply = true },
  { drop = "before" },
  { drop = "after" },
  { cut = true },
  { method = "GET", status = 404, headers = { ["x-ms-substatus"] = 1002 } },
}

-- Gives a function that does one random operation, and checks it against a model.
local function new_lane(gateway, store, items, tenant, endings)
  local stream = fixtures.stream(tenant)
  -- For each entity: the snapshot's data, or false; and the last operations in its journal.
  local snapshots, journals = {}, {}
  for entity = 1, ENTITIES do
    snapshots[entity], journals[entity] = false, ""
    assert(
      items:create_item(
        { id = tostring(entity), tenant = tenant, journal = tributary.json.array() },
        tenant
      )
    )
  end

  local function stored(database, container, key, entity)
    return gateway:call(
      "item",
      { database = database, container = container, key = key, id = tostring(entity) }
    )
  end

  -- What the server holds must be `after` on success, `before` on failure, and else one of
  -- them.
  local function settle(before, after, actual, _, _, failure)
    local ending = failure and failure.code or "ok"
    endings[ending] = (endings[ending] or 0) + 1
    local applied = ending == "ok" or (ending == "outcome_unknown" and actual() == after)
    assert.equal(applied and after or not applied and before, actual(), failure and failure.message)
    return applied
  end

  local function change_snapshot(entity, after, ...)
    local function actual()
      return (stored("mississippi", "snapshots", tostring(stream), entity) or {}).dataContentType
        or false
    end
    if settle(snapshots[entity], after, actual, ...) then
      snapshots[entity] = after
    end
  end

  local function append(entity, entry, ...)
    local before = journals[entity]
    local function actual()
      return table.concat(stored("db", "items", tenant, entity).journal, " ")
    end
    local after = before .. (before == "" and "" or " ") .. entry
    journals[entity] = settle(before, after, actual, ...) and after or before
  end

  local operations = {
    function(entity, name, random)
      change_snapshot(
        entity,
        name,
        store:write(
          stream:at(entity),
          { data = name, data_content_type = name },
          { if_absent = random(2) == 1 }
        )
      )
    end,
    function(entity)
      change_snapshot(entity, false, store:delete(stream:at(entity)))
    end,
    function(entity)
      local envelope, _, failure = store:read(stream:at(entity))
      assert.is_true(failure ~= nil or (envelope and envelope.data or false) == snapshots[entity])
    end,
    function(entity)
      local envelope, _, failure = store:latest(stream, { at_most = entity })
      while entity > 0 and not snapshots[entity] do
        entity = entity - 1
      end
      assert.is_true(failure ~= nil or (envelope and envelope.data) == snapshots[entity])
    end,
    function(entity, name)
      append(
        entity,
        name,
        items:patch_item(tostring(entity), tenant, { tributary.patch.add("/journal/-", name) })
      )
    end,
    function(entity, name)
      append(
        entity,
        name,
        items:update_item(tostring(entity), tenant, function(item)
          table.insert(item.journal, name)
          return item
        end)
      )
    end,
  }

  return function(random, name)
    local entity = random(ENTITIES)
    operations[random(#operations)](entity, name, random)
    if #journals[entity] > 80 then -- emptied, so that a long run stays quick
      local emptied = { id = tostring(entity), tenant = tenant, journal = tributary.json.array() }
      repeat
      until items:upsert_item(emptied, tenant)
      journals[entity] = ""
    end
  end
end

describe("through random faults and stale reads #drivers", function()
  local gateway = fixtures.gateway()

  it(
    "no acknowledged write is lost, none is applied twice, and nothing is falsely absent",
    function()
      local client = { retry = fixtures.PATIENT_RETRIES }
      local store =
        fixtures.store_of(fixtures.cosmos_host(gateway.connection_string, { client = client }))
      local items, endings, lanes =
        fixtures.container(gateway, client), { ok = 0, outcome_unknown = 0 }, {}
      for lane = 1, LANES do
        lanes[lane] = new_lane(gateway, store, items, "lane-" .. lane, endings)
      end
      gateway:configure({ stale_reads = true })
      gateway:chaos({ seed = 11, rate = 0.25, rules = FAULTS })
      for round = 1, ROUNDS do
        local runs = {}
        for lane, operate in ipairs(lanes) do
          runs[lane] = function()
            local random = fixtures.random(11 + round * 1000 + lane)
            for number = 1, math.ceil(OPERATIONS / LANES / ROUNDS) do
              operate(random, ("op%d-%d"):format(round, number))
            end
          end
        end
        assert(tributary.all(runs, { concurrency = LANES }))
      end

      local faults = gateway:chaos()
      io.stdout:write(
        ("# %d operations, %d faults, writes: %s\n"):format(
          OPERATIONS,
          faults,
          tributary.json.encode(endings)
        )
      )
      assert.is_true(
        faults > OPERATIONS / 5
          and endings.outcome_unknown > OPERATIONS / 100
          and endings.ok > OPERATIONS / 3
      )
    end
  )
end)
