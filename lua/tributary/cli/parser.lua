-- The command line. It gives stores as tables, keys as keys, and the filters as `filter`.
local argparse = require("argparse")
local times = require("tributary.cli.times")
local tributary = require("tributary")

---@class tributary.cli.Address
---@field path string? of a SQLite file
---@field database_id string?
---@field container_id string?

---The message does not repeat the text, which may be a connection string given by mistake.
---@param text string
---@return tributary.cli.Address?, string?
local function address(text)
  local path = text:match("^sqlite:(.+)$")
  local database_id, container_id = text:match("^cosmos:([^/=]+)/([^/]+)$")
  if not path and not database_id then
    return nil, "a store is sqlite:PATH or cosmos:DATABASE/CONTAINER"
  end
  return { path = path, database_id = database_id, container_id = container_id }
end

---@param text string
---@return tributary.StreamKey|tributary.SnapshotKey|nil, string?
local function any_key(text)
  local _, separators = text:gsub("|", "")
  return (separators >= 4 and tributary.parse_snapshot_key or tributary.parse_stream_key)(text)
end

---@param text string
---@return integer?, string?
local function positive(text)
  local number = text:find("^[1-9]%d*$") and #text < 10 and tonumber(text)
  return number or nil, ("'%s' is not a whole number from 1 to 999999999"):format(text)
end

local parser = argparse("tributary", "Look into, copy and clear out stores of snapshots.")
parser:command_target("command")
parser:epilog([[
A store is sqlite:PATH or cosmos:DATABASE/CONTAINER. The connection string comes from
TRIBUTARY_CONNECTION_STRING, or from the ConnectionStrings of a --config file.
Exit status: 0 when all went well, 1 after a failure, 2 for a wrong command line.
tributary --version shows the version.]])

---@param name string
---@param description string
---@param ... string the names of its store arguments
---@return table
local function command(name, description, ...)
  local made = parser:command(name, description)
  for _, store in ipairs({ ... }) do
    made:argument(store, "sqlite:PATH or cosmos:DATABASE/CONTAINER"):convert(address)
  end
  made:option("--config", "An appsettings.json that has the connection string."):argname("FILE")
  made:option("--connection", "Its name under ConnectionStrings.", "cosmos"):argname("NAME")
  made:option("--ca-file", "Trust these certificates, not the system's."):argname("FILE")
  made:option("--timeout", "Seconds for each request.", "30"):argname("N"):convert(positive)
  made:flag("--stats", "End with the requests made, and their request units.")
  return made
end

local FILTERS = {
  { "--brook", "brook_name" },
  { "--storage-name", "snapshot_storage_name" },
  { "--entity", "entity_id" },
  { "--reducers-hash", "reducers_hash" },
}

---@param filtered table
---@param required? string one that must be given
---@return table
local function with_filters(filtered, required)
  for _, filter in ipairs(FILTERS) do
    local option, part = filter[1], filter[2]
    filtered
      :option(option, ("Only streams with this %s."):format((part:gsub("_", " "))))
      :argname("TEXT")
      :count(option == required and "1" or "0-1")
      :overwrite(false)
      :action(function(arguments, _, value)
        arguments.filter = arguments.filter or {}
        arguments.filter[part] = value
      end)
  end
  return filtered
end

command("check", "Try each thing that a store needs, and say how to mend what is wrong.", "store")

local list = with_filters(command("list", "List streams, or the versions of one.", "store"))
list
  :argument("stream", "brook|storageName|entity|hash")
  :args("?")
  :convert(tributary.parse_stream_key)
list:flag("--json", "Print a JSON array.")
list:flag("--long", "Also show versions, sizes and ages.")
list
  :option(
    "--sort",
    "By key, or with the highest version, the largest size or the greatest age first."
  )
  :argname("BY")
  :convert({ key = "key", version = "version", size = "size", age = "age" })

local get = command("get", "Print a snapshot's payload, byte for byte.", "store")
get:argument("key", "A snapshot key; or a stream key, for its latest snapshot."):convert(any_key)
get:mutex(
  get:flag("--state", "Of a framed record, print the state alone."),
  get:flag("--header", "Print its header: the lease, the schema and the mail.")
)

local put = command("put", "Store standard input as a new snapshot, and print its etag.", "store")
put:argument("key", "brook|entity|version|storageName|hash"):convert(tributary.parse_snapshot_key)
put:mutex(
  put:option("--if-match", "Replace the snapshot that has this etag."):argname("ETAG"),
  put:flag("--overwrite", "Replace whatever is there.")
)
put:option("--content-type", "By default application/json, or a frame's."):argname("TYPE")
put:flag("--allow-empty", "Store an empty payload.")

---@param made table
---@param noun string
---@return table
local function side_by_side(made, noun)
  made:option("--concurrency", noun .. " under way at once.", "16"):argname("N"):convert(positive)
  return made
end

---@param name string
---@param description string
---@param required? string
---@return table
local function remover(name, description, required)
  local made = side_by_side(with_filters(command(name, description, "store"), required), "Streams")
  made:flag("--yes", "Remove them. Without this it only shows what would go.")
  return made
end

local prune = remover("prune", "Remove old versions of streams.")
prune
  :option("--keep-last", "Keep so many of the highest versions.", "1")
  :argname("N")
  :convert(positive)
prune
  :option("--keep-every", "Keep the multiples of N. Can be repeated.")
  :argname("N")
  :count("*")
  :convert(positive)
prune
  :option("--older-than", "Keep what is younger than this, such as 30d.")
  :argname("AGE")
  :convert(times.parse_age)

remover("delete", "Remove whole streams.")
  :option("--older-than", "Only streams that have not been written for so long, such as 30d.")
  :argname("AGE")
  :convert(times.parse_age)

remover("erase", "Remove an entity from every type, with its backups.", "--entity")

---@param name string
---@param description string
---@return table
local function on_state(name, description)
  local made = command(name, description, "store")
  made:argument("stream", "brook|storageName|entity|hash"):convert(tributary.parse_stream_key)
  return made
end

on_state("backups", "List the backups of a state.")

local restore = on_state("restore", "Make a backup the current state, and end its lease.")
restore:argument("time", "The backup's."):convert(times.parse)
restore:flag("--yes", "Restore it. Without this it only shows what it would do.")

local copy = command("copy", "Copy snapshots, creating the target if need be.", "from", "to")
copy
  :option("--to-connection", "The target's name under ConnectionStrings, for another account.")
  :argname("NAME")
local export = command("export", "Write snapshots to standard output, as JSON Lines.", "store")
local import = command("import", "Read an export, creating the store if need be.", "store")
import:argument("file", "Or - for standard input.")

for _, reader in ipairs({ copy, export }) do
  with_filters(reader)
    :option("--since", "Only what was written then or later: a UTC time, or an age such as 25h.")
    :argname("TIME")
    :convert(times.parse)
end
for _, writer in ipairs({ copy, import }) do
  writer:flag("--overwrite", "Replace a snapshot that differs at the target.")
end
for _, mover in ipairs({ copy, export, import }) do
  side_by_side(mover, "Snapshots")
end

return parser
