-- A client of one Cosmos DB account. It does no I/O until it is used, and can be shared freely.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local new_container = require("tributary.cosmos.container")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local policies = require("tributary.cosmos.policies")
local Sender = require("tributary.cosmos.sender")
local sign_in = require("tributary.cosmos.sign_in")
local tables = require("tributary.support.tables")

---@class tributary.RetryPolicy
---@field max_retries? integer without it, an outage is retried until the deadline
---@field max_throttle_retries? integer
---@field base_delay? number
---@field max_delay? number

---@class tributary.ClientOptions
---@field connection_string? string
---@field endpoint? string
---@field key? string|fun(options: tributary.CallOptions): string?, string?
---@field resource_token? string
---@field token_provider? tributary.TokenProvider
---@field verify_tls? boolean
---@field allow_http? boolean
---@field ca_file? string
---@field blocking_ca_file? string
---@field proxy? string
---@field preferred_regions? string[]
---@field hedge? tributary.HedgeOptions
---@field read_only? boolean
---@field resend? boolean
---@field retry? tributary.RetryPolicy
---@field session_store? table
---@field on_request? fun(report: table)
---@field logger? tributary.Logger

---@class tributary.Client
---@field endpoint string
---@field _sender tributary.Sender
local Client = { __name = "tributary.cosmos_client" }
Client.__index = Client

local OPTIONS = {
  connection_string = "string",
  endpoint = "string",
  key = "any",
  resource_token = "string",
  token_provider = "function",
  verify_tls = "boolean",
  allow_http = "boolean",
  ca_file = "string",
  blocking_ca_file = "string",
  proxy = "string",
  preferred_regions = "table",
  hedge = "table",
  read_only = "boolean",
  resend = "boolean",
  retry = "table",
  session_store = "table",
  on_request = "function",
  logger = "table",
}
local RETRY_OPTIONS = {
  max_retries = "count",
  max_throttle_retries = "count",
  base_delay = "seconds",
  max_delay = "seconds",
}
local HEDGE_OPTIONS = { after = "seconds", step = "seconds" }
local DATABASE_OPTIONS = Call.options({ throughput = "positive" })
local CONTAINER_OPTIONS = Call.options({
  throughput = "positive",
  default_ttl = "number",
  indexing_policy = "table",
  unique_keys = "table",
})
local REQUEST_OPTIONS = Call.options({ body = "any", partition_key = "any" })

---@param options tributary.ClientOptions
---@return string?
local function find_contradiction(options)
  local credentials = (options.key and 1 or 0)
    + (options.resource_token and 1 or 0)
    + (options.token_provider and 1 or 0)
  if options.connection_string then
    return (options.endpoint or credentials > 1)
        and "a connection string has its own endpoint, and takes one credential at most"
      or nil
  elseif not options.endpoint or credentials ~= 1 then
    return "a client needs a connection string, or endpoint and exactly one of key, token_provider and resource_token"
  end
end

---The core tells the paths apart by the slash that each starts with.
---@param paths any
---@return string
local function joined_paths(paths)
  if type(paths) ~= "table" then
    check.argument(paths, "string", "partition_key_path")
    return paths
  end
  check.key_levels(paths, "partition_key_path")
  check.list(paths, "string", "partition_key_path")
  for _, path in ipairs(paths) do
    if path:sub(1, 1) ~= "/" then
      return path -- for the core to refuse
    end
  end
  return table.concat(paths, ",")
end

---@return string
function Client:__tostring()
  return "tributary.cosmos_client: " .. self.endpoint
end

---@param database_id string
---@param id string
---@return tributary.Container? container, string? message, tributary.Failure? failure
function Client:container(database_id, id)
  check.argument(database_id, "string", "database_id")
  check.argument(id, "string", "id")
  local native, message, failure = self._sender.account:container(database_id, id)
  if not native then
    return nil, message, failure
  end
  return (new_container(self._sender, native, database_id, id))
end

---@param id string
---@param options? { throughput?: integer }|tributary.CallOptions
---@return true? exists, string? message, tributary.Failure? failure
function Client:create_database_if_not_exists(id, options)
  check.argument(id, "string", "id")
  local call, given = Call.begin(options, DATABASE_OPTIONS)
  return self._sender:send(call, {
    kind = "ensure_database",
    id = id,
    throughput = given.throughput,
  })
end

---@param call tributary.Call
---@param container tributary.Container
---@param wanted table from `policies.of`
local function warn_if_different(call, container, wanted)
  local properties = container:read_properties(call:inner_options())
  local names = properties and table.concat(policies.differences(properties, wanted), " and ")
  if names and names ~= "" then
    local text = "the container '%s' exists, and is left as it is, though it differs in %s"
    container._sender.logger:warn(text:format(container.id, names))
  end
end

---An existing container is left alone. Another partition key path is `invalid_operation`, and other
---policies are logged.
---@param database_id string
---@param id string
---@param partition_key_path string|string[] a list for a hierarchical key
---@param options? { default_ttl?: integer, throughput?: integer, indexing_policy?: table, unique_keys?: (string|string[])[] }|tributary.CallOptions
---@return tributary.Container? container, string? message, tributary.Failure? failure
function Client:create_container_if_not_exists(database_id, id, partition_key_path, options)
  partition_key_path = joined_paths(partition_key_path)
  local call, given = Call.begin(options, CONTAINER_OPTIONS)
  if given.default_ttl and (given.default_ttl == 0 or not core.is_whole(given.default_ttl)) then
    return failures.fail("argument", "default_ttl is -1, or a whole number of seconds from 1")
  end
  local wanted = policies.of(given)
  local members, message, failure = core.json.encode(wanted or {})
  local container
  if members then
    container, message, failure = self:container(database_id, id)
  end
  if container then
    message, failure = select(
      2,
      self._sender:send(call, {
        kind = "ensure_container",
        container = container._native,
        partition_key_path = partition_key_path,
        default_ttl = given.default_ttl,
        throughput = given.throughput,
        policies = members,
      })
    )
  end
  if not container or failure then
    return nil, message, failure
  elseif wanted then
    warn_if_different(call, container, wanted)
  end
  return container
end

---The account's properties as the service gives them, and its clock as `server_date`.
---@param options? tributary.CallOptions
---@return table? properties, string? message, tributary.Failure? failure
function Client:read_account(options)
  return self._sender:send(Call.begin(options), { kind = "read_account" })
end

---@class tributary.RequestOptions: tributary.CallOptions
---@field body? table|string a table is encoded as JSON, and a string is sent as it is
---@field partition_key? tributary.PartitionKey

---@class tributary.Reply
---@field status integer
---@field headers table<string, string> by lower-case name
---@field body any decoded; nil if it is empty

---Any other REST call, signed. Only a GET is sent again after a lost reply.
---@param method "GET"|"POST"|"PUT"|"PATCH"|"DELETE"
---@param path string such as "/dbs/shop/colls", not percent-encoded
---@param options? tributary.RequestOptions
---@return tributary.Reply? reply, string? message, tributary.Failure? failure
function Client:request(method, path, options)
  check.argument(method, "string", "method")
  check.argument(path, "string", "path")
  local given = tables.merge(check.options(options, REQUEST_OPTIONS))
  if type(given.body) ~= "string" then
    check.optional(given.body, "table", "body, unless it is a string,")
  end
  if given.partition_key ~= nil then
    check.partition_key(given.partition_key)
  end
  -- Call.begin would refuse headers such as If-Match, which are allowed here. So they bypass it, and
  -- the core checks them with the request.
  local headers = given.headers and check.headers(given.headers)
  given.headers = nil
  return self._sender:send(Call.begin(given, REQUEST_OPTIONS), {
    kind = "raw",
    method = method,
    path = path,
    headers = headers,
    partition_key = given.partition_key,
    body = given.body,
  })
end

---Who the client signs in as: `credential`, and once it has had a token, whatever that tells of
---`client_id`, `object_id` and `name`.
---@return table<string, string>
function Client:identity()
  local secrets = self._sender.secrets
  return tables.merge(
    secrets and secrets:identity() or { credential = select(3, self._sender.account:describe()) }
  )
end

---Running totals: operations, failures, requests, retries, throttled, bytes_sent, bytes_received
---and request_charge.
---@return table<string, number>
function Client:stats()
  return self._sender.account:stats()
end

---Wipes the credential and closes the idle connections. Later calls fail.
function Client:close()
  self._sender:close()
end

Client.__close = Client.close

---@param connection_string string|tributary.ClientOptions
---@param options? tributary.ClientOptions
---@return tributary.Client? client, string? message, tributary.Failure? failure
return function(connection_string, options)
  if type(connection_string) == "table" and options == nil then
    options = check.options(connection_string, OPTIONS)
  else
    check.argument(connection_string, "string", "the connection string")
    options =
      tables.merge(check.options(options, OPTIONS), { connection_string = connection_string })
  end
  if type(options.key) ~= "function" then
    check.optional(options.key, "string", "key")
  end
  check.options(options.retry, RETRY_OPTIONS)
  check.options(options.hedge, HEDGE_OPTIONS)
  check.list(options.preferred_regions or {}, "string", "preferred_regions")
  local contradiction = find_contradiction(options)
  if contradiction then
    return failures.fail("configuration", contradiction)
  end
  local account, message, failure = core.account(options)
  if not account then
    return nil, message, failure
  end
  local origin, _, credential = account:describe()
  local complete, refusal = sign_in.complete(options, origin, credential == "token_provider")
  if not complete then
    return failures.pass(refusal)
  end
  local sender = Sender.new(account, complete)
  return (setmetatable({ endpoint = sender.origin, _sender = sender }, Client))
end
