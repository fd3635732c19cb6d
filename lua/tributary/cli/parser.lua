-- The command line. It gives stores as tables, keys as keys, and the filters as `filter`.
local argparse = require("argparse")
local conditions = require("tributary.cli.conditions")
local fields = require("tributary.cli.fields")
local tables = require("tributary.support.tables")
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
  made
    :option("--connection", "Its name under ConnectionStrings; by default cosmos.")
    :argname("NAME")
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
---@param unwanted? string one that it does not take
---@return table
local function with_filters(filtered, required, unwanted)
  local wanted = tables.filter(FILTERS, function(filter)
    return filter[1] ~= unwanted
  end)
  for _, filter in ipairs(wanted) do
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

with_filters(command("usage", "Show what takes the space, the largest first.", "store")):flag(
  "--json",
  "Print JSON Lines."
)

local find = with_filters(
  command("find", "Find the entities of a type by their index values.", "store"),
  "--storage-name",
  "--entity"
)
find
  :option("--where", "Such as guild=red, or 'score>=100'; also >, < and <=. Can be repeated.")
  :argname("CONDITION")
  :count("*")
  :convert(conditions.parse)
find:option("--order-by", "Sort by this index."):argname("INDEX"):convert(conditions.parse_name)
find:flag("--descending", "With --order-by, the highest first.")
find:option("--limit", "At most so many."):argname("N"):convert(positive)
find:flag("--count", "Print only how many there are.")
find:flag("--json", "Print JSON Lines.")

local get = command("get", "Print a snapshot's payload, byte for byte.", "store")
get:argument("key", "A snapshot key; or a stream key, for its latest snapshot."):convert(any_key)
get:mutex(
  get:flag("--state", "Of a framed record, print the state alone."),
  get:flag("--header", "Print its header: the lease, the schema and the mail.")
)

get
  :option("--backup", "Print the state of the latest backup at or before that time.")
  :argname("TIME")
  :convert(times.parse)

local put = command("put", "Store standard input as a new snapshot, and print its etag.", "store")
put
  :argument("key", "brook|entity|version|storageName|hash; or a stream key, for a state.")
  :convert(any_key)
put:mutex(
  put:option("--if-match", "Replace the snapshot that has this etag."):argname("ETAG"),
  put:flag("--overwrite", "Replace whatever is there.")
)
put
  :option("--content-type", "By default that of what it replaces, or application/json.")
  :argname("TYPE")
put:flag("--allow-empty", "Store an empty payload.")
put
  :option("--schema", "That of the new state. By default, that of the one it replaces.")
  :argname("N")
  :convert(positive)
put:flag("--dry-run", "Only show what would change.")

local edit =
  command("edit", "Change fields of a state, once its holder has saved and let go.", "store")
edit:argument("key", "A snapshot key; or a stream key, for its latest snapshot."):convert(any_key)
for _, option in ipairs({
  {
    "--set",
    "PATH=JSON",
    "Such as /gold=100, or /bag/-={...} to add to a list.",
    fields.parse_setting,
  },
  {
    "--expect",
    "PATH=JSON",
    "Change nothing unless the field has this value.",
    fields.parse_expectation,
  },
  { "--remove", "PATH", "Such as /bag/0.", fields.parse_removal },
}) do
  edit
    :option(option[1], option[3] .. " Can be repeated.")
    :argname(option[2])
    :count("*")
    :convert(option[4])
    :action(function(arguments, _, value)
      arguments.edits = arguments.edits or {}
      table.insert(arguments.edits, value)
    end)
end
edit:flag("--yes", "Edit it. Without this it only shows what would change.")

local send = command("send", "Leave a message for the game's on_message.", "store")
send:argument("key", "The entity's stream key."):convert(any_key)
send:argument("message", "JSON."):convert(function(text)
  local value, problem = tributary.json.decode(text)
  return value ~= nil and { value = value } or nil, "the message is not JSON: " .. tostring(problem)
end)
send
  :option(
    "--operation-id",
    "Such as a ticket's number. With the same id again, it is delivered once."
  )
  :argname("ID")
  :convert(function(text)
    return #text >= 1 and #text <= 256 and tributary.json.encode(text) and text or nil,
      "an id is 1 to 256 bytes of UTF-8"
  end)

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
  :option("--except", "Spare the streams with this storage name. Can be repeated.")
  :argname("NAME")
  :count("*")

---@param name string
---@param description string
---@return table
local function on_state(name, description)
  local made = command(name, description, "store")
  made:argument("stream", "brook|storageName|entity|hash"):convert(tributary.parse_stream_key)
  return made
end

on_state("backups", "List the backups of a state.")

local restore =
  on_state("restore", "Make a backup the current state, and back up the one it replaces.")
restore:argument("time", "It takes the latest backup at or before that."):convert(times.parse)
restore:flag("--yes", "Restore it. Without this it only shows what it would do.")

local copy = command("copy", "Copy snapshots, creating the target if need be.", "from", "to")
copy
  :option("--to-connection", "The target's name under ConnectionStrings, for another account.")
  :argname("NAME")
copy:flag(
  "--follow",
  "Go on copying each change, over its own earlier copies. Deletions are not copied."
)
local watch = command("watch", "Print each change from now on, as JSON Lines.", "store")
local export = command("export", "Write snapshots to standard output, as JSON Lines.", "store")
local import = command("import", "Read an export, creating the store if need be.", "store")
with_filters(import):argument("file", "Or - for standard input.")

for _, follower in ipairs({ copy, watch }) do
  follower
    :option("--until-quiet", "Stop following once nothing has changed for so long, such as 30s.")
    :argname("AGE")
    :convert(times.parse_age)
end
for _, reader in ipairs({ copy, export, watch }) do
  with_filters(reader)
    :option("--since", "Only what was written then or later: a UTC time, or an age such as 25h.")
    :argname("TIME")
    :convert(times.parse)
end
for _, writer in ipairs({ copy, import }) do
  writer:flag("--overwrite", "Replace a snapshot that differs at the target.")
  writer:mutex(
    writer:flag("--yes", "With --overwrite, also replace one that is newer at the target."),
    writer:flag("--dry-run", "Show what would happen, and write nothing.")
  )
end
for _, mover in ipairs({ copy, export, import }) do
  side_by_side(mover, "Snapshots")
end

return parser
