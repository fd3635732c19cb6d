-- `usage`: what takes the space. It lists keys and sizes, once, and reads no payload.
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")
local untyped = require("tributary.state.untyped")

local BACKUPS = untyped.BACKUPS_SUFFIX .. "$"
local UNITS = { "kB", "MB", "GB", "TB" }

---@class tributary.cli.Usage
---@field brook_name string
---@field snapshot_storage_name string
---@field reducers_hash string
---@field backups boolean
---@field streams integer
---@field snapshots integer
---@field data_size_bytes integer

---@param stores tributary.cli.Stores
---@param store tributary.Store
---@return tributary.cli.Usage[] rows the largest first
local function measure(stores, store)
  local show_progress = terminal.shows_progress() and terminal.progress_bar()
  -- Entries come in no set order, so counting streams means remembering their entities.
  local names, by_name, entities, done = {}, {}, {}, 0
  for entry in stores:entries(store) do
    local stream = entry.key.stream
    local name = stream.brook_name
      .. "|"
      .. stream.snapshot_storage_name
      .. "|"
      .. stream.reducers_hash
    if not by_name[name] then
      names[#names + 1], entities[name] = name, {}
      by_name[name] = {
        brook_name = stream.brook_name,
        snapshot_storage_name = stream.snapshot_storage_name,
        reducers_hash = stream.reducers_hash,
        backups = stream.reducers_hash:find(BACKUPS) ~= nil,
        streams = 0,
        snapshots = 0,
        data_size_bytes = 0,
      }
    end
    local row, seen = by_name[name], entities[name]
    row.streams = row.streams + (seen[stream.entity_id] and 0 or 1)
    row.snapshots = row.snapshots + 1
    row.data_size_bytes = row.data_size_bytes + (entry.data_size_bytes or 0)
    seen[stream.entity_id], done = true, done + 1
    if show_progress then
      show_progress(done)
    end
  end
  terminal.clear_progress()

  table.sort(names, function(a, b)
    local lead = by_name[a].data_size_bytes - by_name[b].data_size_bytes
    return lead > 0 or (lead == 0 and a < b)
  end)
  local rows = {}
  for position, name in ipairs(names) do
    rows[position] = by_name[name]
  end
  return rows
end

---@param bytes number
---@return string
local function size(bytes)
  local unit = 0
  while bytes >= 999.95 and unit < #UNITS do
    bytes, unit = bytes / 1000, unit + 1
  end
  return unit == 0 and ("%d B"):format(bytes) or ("%.1f %s"):format(bytes, UNITS[unit])
end

---@param rows tributary.cli.Usage[]
local function show_table(rows)
  local streams, snapshots, bytes, backup_bytes = 0, 0, 0, 0
  for _, row in ipairs(rows) do
    streams, snapshots = streams + row.streams, snapshots + row.snapshots
    bytes = bytes + row.data_size_bytes
    backup_bytes = backup_bytes + (row.backups and row.data_size_bytes or 0)
  end
  local lines =
    { { "BROOK", "STORAGE NAME", "REDUCERS HASH", "STREAMS", "SNAPSHOTS", "SIZE", "SHARE" } }
  for _, row in ipairs(rows) do
    lines[#lines + 1] = {
      row.brook_name,
      row.snapshot_storage_name,
      row.reducers_hash,
      ("%d"):format(row.streams),
      ("%d"):format(row.snapshots),
      size(row.data_size_bytes),
      ("%.0f%%"):format(row.data_size_bytes / math.max(bytes, 1) * 100),
    }
  end
  terminal.table(lines)
  terminal.say(
    ("%s in %s of %s. Backups take %s of that."):format(
      size(bytes),
      terminal.plural(snapshots, "snapshot"),
      terminal.plural(streams, "stream"),
      size(backup_bytes)
    )
  )
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local rows = measure(stores, stores:open(arguments.store))
  if not arguments.json then
    return show_table(rows)
  end
  for _, row in ipairs(rows) do
    terminal.say(terminal.must(tributary.json.encode(row)))
  end
end
