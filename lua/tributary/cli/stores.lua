-- One run of the command: the stores that it has opened, and what it has had to pass over.
local key_parts = require("tributary.support.key_parts")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local must = terminal.must

---@class tributary.cli.Stores
---@field private arguments table
---@field private hosts { host: tributary.Host, name: string }[]
---@field private clients tributary.Client[]
---@field private said table<string, true>
---@field reported string[] what `report` has said
---@field faults integer
local Stores = {}
Stores.__index = Stores

Stores.NO_MATCH = "no stream matches the filters, each of which is the whole of a key's part"

local PAGE_SIZE = 1000
local BATCH_SIZE, BATCH_BYTES = 1000, 4 * 1024 * 1024

-- What can be wrong with one snapshot. Any other failure would be the same for the rest.
local OWN_FAULTS =
  { argument = true, conflict = true, corrupt = true, precondition_failed = true, too_large = true }

---@param arguments table
---@return tributary.cli.Stores
function Stores.new(arguments)
  return setmetatable(
    { arguments = arguments, hosts = {}, clients = {}, said = {}, reported = {}, faults = 0 },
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
    name = name or self.arguments.connection or "cosmos"
    return must(must(tributary.configuration(tributary.json_file(file))):connection_string(name))
      or error(
        ("%s has no ConnectionStrings:%s; name another with --connection"):format(file, name),
        0
      )
  end
  local text = os.getenv("TRIBUTARY_CONNECTION_STRING") or ""
  return text:find("%S") and text
    or error("set TRIBUTARY_CONNECTION_STRING, or give a --config file", 0)
end

---@param connection_name? string
---@param retry? tributary.RetryPolicy
---@return tributary.Client
function Stores:client(connection_name, retry)
  local client = must(
    tributary.cosmos_client(
      self:connection_string(connection_name),
      { ca_file = self.arguments.ca_file, retry = retry }
    )
  )
  table.insert(self.clients, client)
  return client
end

---@param address tributary.cli.Address
---@param how { connection_name: string?, create: boolean? }
---@return tributary.Store? store, tributary.Failure? failure
function Stores:try_open(address, how)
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
        return self:client(how.connection_name)
      end
    )
    runtime:add_cosmos_snapshot_storage_provider({
      database_id = address.database_id,
      container_id = address.container_id,
      query_batch_size = PAGE_SIZE,
    })
  end)
  local host = silo:build()
  local name = address.path or address.database_id .. "/" .. address.container_id
  table.insert(self.hosts, { host = host, name = name })
  local _, _, failure = host:start(self:options({ create = how.create or false }))
  if failure then
    return nil, failure
  end
  return host.services:get("snapshot_storage_provider")
end

---@param address tributary.cli.Address of a store that exists
---@return tributary.Store
function Stores:open(address)
  local store, failure = self:try_open(address, {})
  return must(store, failure and failure.message)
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
function Stores:fault(line)
  self.faults = self.faults + 1
  terminal.complain(line)
end

---A fault that may be met again, and counts once.
---@param line string
function Stores:report(line)
  if self:say_once(line) then
    self.faults = self.faults + 1
    table.insert(self.reported, line)
  end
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
    terminal.stop_if_interrupted()
    local entry = next_entry()
    if owes_notice and not entry then
      self:say_once(Stores.NO_MATCH)
    end
    owes_notice = false
    return entry
  end
end

---Raises if there are filters, and they match nothing. It ignores --since: a quiet day is no mistake.
---@param store tributary.Store
function Stores:require_match(store)
  local filter = self.arguments.filter
  if filter and not must(store:entries(filter, self:listing_options()):next()) then
    error(Stores.NO_MATCH, 0)
  end
end

---@param next_value fun(): any
---@param concurrency integer
---@param key_of? fun(value: any): string
---@return any[][] groups the values of each key, in their order
local function take_batch(next_value, concurrency, key_of)
  local groups, by_key, count, bytes = {}, {}, 0, 0
  for value in next_value do
    local key = key_of and key_of(value) or count
    if not by_key[key] then
      by_key[key] = {}
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key], value)
    count, bytes = count + 1, bytes + #(type(value) == "table" and value.data or "")
    if count >= concurrency and (count >= BATCH_SIZE or bytes >= BATCH_BYTES) then
      break
    end
  end
  return groups
end

---Calls `work` on each value, --concurrency at a time. It takes values in batches, which bounds its
---memory, and starts no more work after an error or Ctrl-C.
---@param next_value fun(): any
---@param work fun(value: any)
---@param key_of? fun(value: any): string values of one key are worked on in turn, in their order
function Stores:side_by_side(next_value, work, key_of)
  local concurrency, has_failed = self.arguments.concurrency, false
  local function work_through(group)
    for _, value in ipairs(group) do
      terminal.stop_if_interrupted()
      if not has_failed then
        work(value)
      end
    end
  end
  repeat
    local batch = {}
    for position, group in ipairs(take_batch(next_value, concurrency, key_of)) do
      batch[position] = function()
        local returned, problem = pcall(work_through, group)
        has_failed = has_failed or not returned
        return returned or error(problem, 0)
      end
    end
    tributary.all(batch, { concurrency = concurrency })
  until #batch == 0
end

---A store that fails to close is a fault: SQLite moves its last writes into the file only then.
function Stores:close()
  local requests, charge = 0, 0
  for _, client in ipairs(self.clients) do
    local stats = client:stats()
    requests, charge = requests + stats.requests, charge + stats.request_charge
  end
  for _, opened in ipairs(self.hosts) do
    local _, message = opened.host:stop(self:options())
    if message then
      self:fault(("%s was not closed properly: %s"):format(opened.name, message))
    end
  end
  if self.arguments.stats then
    terminal.complain(
      ("%s, %.2f request units"):format(terminal.plural(requests, "request"), charge)
    )
  end
end

return Stores
