-- One run of the command: the stores that it has opened, and what it has had to pass over.
local key_parts = require("tributary.support.key_parts")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local must = terminal.must

---@class tributary.cli.Stores
---@field private arguments table
---@field private hosts tributary.Host[]
---@field private clients tributary.Client[]
---@field private said table<string, true>
---@field faults integer
local Stores = {}
Stores.__index = Stores

local PAGE_SIZE = 1000
local BATCH_SIZE, BATCH_BYTES = 1000, 4 * 1024 * 1024

-- What can be wrong with one snapshot. Any other failure would be the same for the rest.
local OWN_FAULTS =
  { argument = true, conflict = true, corrupt = true, precondition_failed = true, too_large = true }

---@param arguments table
---@return tributary.cli.Stores
function Stores.new(arguments)
  return setmetatable(
    { arguments = arguments, hosts = {}, clients = {}, said = {}, faults = 0 },
    Stores
  )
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
  local client = must(
    tributary.cosmos_client(
      self:connection_string(connection_name),
      { ca_file = self.arguments.ca_file }
    )
  )
  table.insert(self.clients, client)
  return client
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

---@param line string
---@return boolean is_new
function Stores:say_once(line)
  local is_new = not self.said[line]
  self.said[line] = true
  if is_new then
    terminal.complain(line)
  end
  return is_new
end

---The command goes on, and will exit with 1.
---@param line string
function Stores:report(line)
  self.faults = self.faults + (self:say_once(line) and 1 or 0)
end

---Reports a failure that concerns one snapshot or stream alone, and raises any other.
---@param subject string
---@param failure tributary.Failure
function Stores:pass_over(subject, failure)
  if not OWN_FAULTS[failure.code] then
    error(failure.message, 0)
  end
  self:report(subject .. ": " .. failure.message)
end

---@param own? table
---@return table options for a call that lists, and is to pass over a document without a key
function Stores:listing_options(own)
  local options = self:options(own)
  function options.on_corrupt(failure)
    self:report(failure.message)
  end
  return options
end

---The entries of a stream; or else those that pass the command line's filters.
---@param store tributary.Store
---@param stream? tributary.StreamKey
---@return fun(): tributary.Entry?
function Stores:entries(store, stream)
  local arguments = self.arguments
  local filter = stream and key_parts.of(stream) or arguments.filter
  local next_entry = store:entries(filter, self:listing_options({ since = arguments.since })):each()
  local owes_notice = arguments.filter and not (stream or arguments.json or arguments.since)
  return function()
    local entry = next_entry()
    if owes_notice and not entry then
      self:say_once("no stream matches the filters, each of which is the whole of a key's part")
    end
    owes_notice = false
    return entry
  end
end

---Calls `work` on each value, --concurrency at a time. It takes values in batches, which bounds its
---memory, and starts no more work after an error.
---@param next_value fun(): any
---@param work fun(value: any)
function Stores:side_by_side(next_value, work)
  local concurrency, has_failed = self.arguments.concurrency, false
  repeat
    local batch, bytes = {}, 0
    for value in next_value do
      batch[#batch + 1] = function()
        if not has_failed then
          local returned, problem = pcall(work, value)
          has_failed = has_failed or not returned
          return returned or error(problem, 0)
        end
      end
      bytes = bytes + #(type(value) == "table" and value.data or "")
      if #batch >= concurrency and (#batch >= BATCH_SIZE or bytes >= BATCH_BYTES) then
        break
      end
    end
    tributary.all(batch, { concurrency = concurrency })
  until #batch == 0
end

function Stores:close()
  local requests, charge = 0, 0
  for _, client in ipairs(self.clients) do
    local stats = client:stats()
    requests, charge = requests + stats.requests, charge + stats.request_charge
  end
  for _, host in ipairs(self.hosts) do
    host:stop()
  end
  if self.arguments.stats then
    terminal.complain(
      ("%s, %.2f request units"):format(terminal.plural(requests, "request"), charge)
    )
  end
end

return Stores
