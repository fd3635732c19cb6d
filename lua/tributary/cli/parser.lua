-- The command line. It gives stores as tables, keys as keys, and the filters as `filter`.
local argparse = require("argparse")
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
Exit status: 0 when all went well, 1 after a failure, 2 for a wrong command line.]])
parser:flag("--version", "Show the version and exit."):action(function()
  io.stdout:write("tributary ", tributary._VERSION, "\n")
  os.exit(0, true)
end)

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
  return made
end

local FILTERS = {
  { "--brook", "brook_name" },
  { "--storage-name", "snapshot_storage_name" },
  { "--entity", "entity_id" },
  { "--reducers-hash", "reducers_hash" },
}

---@param filtered table
---@return table
local function with_filters(filtered)
  for _, filter in ipairs(FILTERS) do
    local option, part = filter[1], filter[2]
    filtered
      :option(option, ("Only streams with this %s."):format((part:gsub("_", " "))))
      :argname("TEXT")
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

local get = command("get", "Print a snapshot's payload, byte for byte.", "store")
get:argument("key", "A snapshot key; or a stream key, for its latest snapshot."):convert(any_key)

local prune = with_filters(command("prune", "Remove old versions of streams.", "store"))
prune
  :option("--keep-last", "Keep so many of the highest versions.", "1")
  :argname("N")
  :convert(positive)
prune
  :option("--keep-every", "Keep the multiples of N. Can be repeated.")
  :argname("N")
  :count("*")
  :convert(positive)
prune:flag("--yes", "Remove them. Without this it only shows what would go.")

local delete = with_filters(command("delete", "Remove whole streams.", "store"))
delete:flag("--yes", "Remove them. Without this it only shows what would go.")

local copy =
  with_filters(command("copy", "Copy snapshots, creating the target if need be.", "from", "to"))
copy
  :option("--to-connection", "The target's name under ConnectionStrings, for another account.")
  :argname("NAME")
copy:option("--concurrency", "Snapshots under way at once.", "16"):argname("N"):convert(positive)
copy:flag("--overwrite", "Replace a snapshot that differs at the target.")

return parser
