-- Opens the stores that the command line names, and closes them at the end.
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local must = terminal.must

---@class tributary.cli.Stores
---@field private arguments table
---@field private hosts tributary.Host[]
local Stores = {}
Stores.__index = Stores

local PAGE_SIZE = 1000

---@param arguments table
---@return tributary.cli.Stores
function Stores.new(arguments)
  return setmetatable({ arguments = arguments, hosts = {} }, Stores)
end

---@param own? table
---@return table options for a call
function Stores:options(own)
  local options = own or {}
  options.timeout = self.arguments.timeout
  return options
end

---@private
---@param name string?
---@return string
function Stores:connection_string(name)
  local file = self.arguments.config
  if file then
    name = name or self.arguments.connection
    return must(must(tributary.configuration(tributary.json_file(file))):connection_string(name))
      or error(
        ("%s has no ConnectionStrings:%s; name another with --connection"):format(file, name),
        0
      )
  elseif name then
    error("--to-connection names an entry of a --config file, and none was given", 0)
  end
  local text = os.getenv("TRIBUTARY_CONNECTION_STRING") or ""
  return text:find("%S") and text
    or error("set TRIBUTARY_CONNECTION_STRING, or give a --config file", 0)
end

---@param connection_name? string
---@return tributary.Client
function Stores:client(connection_name)
  return must(
    tributary.cosmos_client(
      self:connection_string(connection_name),
      { ca_file = self.arguments.ca_file }
    )
  )
end

---@param address tributary.cli.Address
---@param as_target? { connection_name: string? } a target is created if it is missing
---@return tributary.Store
function Stores:open(address, as_target)
  local silo = tributary.silo_builder()
  silo.services:add_singleton(
    "logger",
    tributary.logger(function(_, message)
      terminal.complain(message)
    end, "warn")
  )
  silo:use_mississippi(function(runtime)
    if address.path then
      runtime:add_sqlite_snapshot_storage_provider(address.path)
      return
    end
    silo.services:add_keyed_singleton(
      "cosmos_client",
      tributary.snapshot_cosmos_defaults.cosmos_client_service_key,
      function()
        return self:client(as_target and as_target.connection_name)
      end
    )
    runtime:add_cosmos_snapshot_storage_provider({
      database_id = address.database_id,
      container_id = address.container_id,
      query_batch_size = PAGE_SIZE,
    })
  end)
  local host = silo:build()
  table.insert(self.hosts, host)
  must(host:start(self:options({ create = as_target ~= nil })))
  return host.services:get("snapshot_storage_provider")
end

---The streams that pass the command line's filters, in the order of their text.
---@param store tributary.Store
---@return tributary.StreamKey[]
function Stores:streams(store)
  local streams, texts = must(store:streams(self.arguments.filter, self:options()):all()), {}
  for _, stream in ipairs(streams) do
    texts[stream] = tostring(stream)
  end
  table.sort(streams, function(a, b)
    return texts[a] < texts[b]
  end)
  return streams
end

function Stores:close()
  for _, host in ipairs(self.hosts) do
    host:stop()
  end
end

return Stores
