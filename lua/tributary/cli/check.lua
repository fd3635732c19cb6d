-- Tries what a store needs in the order that it is needed, and stops at the first thing wrong.
local terminal = require("tributary.cli.terminal")

local KEY_PATH = "/snapshotPartitionKey"
local MAX_SKEW_SECONDS = 300
local MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"

---@param verdict "ok"|"warn"|"FAIL"
---@param subject string
---@param detail string
---@param remedy? string
---@return boolean passed
local function report(verdict, subject, detail, remedy)
  terminal.say(("%-4s  %-13s  %s"):format(verdict, subject, detail))
  if remedy then
    terminal.say(("%21s%s"):format("", remedy))
  end
  return verdict ~= "FAIL"
end

local STAGES = { "endpoint", "TLS", "credential", "clock" }
local STAGE_OF_REASON =
  { certificate = "TLS", driver = "TLS", sign_in = "credential", clock = "clock" }
local REMEDIES = {
  endpoint = "Check AccountEndpoint, DNS, the proxy and the account's firewall.",
  TLS = "Install the system's CA certificates, or name the server's CA with --ca-file.",
  credential = "Copy the connection string again; see that the account allows keys and this network.",
  clock = "Set this machine's clock, for example with NTP.",
}

---@param failure tributary.Failure
---@return string stage
local function stage_of(failure)
  return STAGE_OF_REASON[failure.reason]
    or (failure.status == 401 or failure.status == 403) and "credential"
    or "endpoint"
end

local ROLES = {
  Reader = "00000000-0000-0000-0000-000000000001",
  Contributor = "00000000-0000-0000-0000-000000000002",
}
local LACKS_A_ROLE = { metadata_role = true, data_role = true }

---@param client tributary.Client
---@param role "Reader"|"Contributor"
---@return string
local function role_remedy(client, role)
  return ("Assign it Cosmos DB Built-in Data %s: az cosmosdb sql role assignment create -g GROUP -a ACCOUNT --scope / --role-definition-id %s --principal-id %s"):format(
    role,
    ROLES[role],
    client:identity().object_id or "OBJECT_ID"
  ) .. (role == "Reader" and ". To write too, it needs Data Contributor (...0002)." or "")
end

---@param client tributary.Client
---@return string? description nil for a key or a resource token
local function identity_of(client)
  local identity = client:identity()
  local parts = { identity.credential }
  for _, field in ipairs({ "name", "client_id", "object_id" }) do
    parts[#parts + 1] = identity[field] and field:gsub("_", " ") .. " " .. identity[field]
  end
  return identity.credential ~= "key"
      and identity.credential ~= "resource_token"
      and table.concat(parts, ", ")
    or nil
end

---Seconds that this machine is ahead of an HTTP date.
---@param date string?
---@return number?
local function skew_from(date)
  local day, month, year, hour, min, sec = (date or ""):match(
    "(%d+) (%a+) (%d+) (%d+):(%d+):(%d+) GMT"
  )
  local position = month and MONTHS:find(month, 1, true)
  local here = os.date("!*t") --[[@as osdateparam]]
  return position
    and os.difftime(
      os.time(here),
      os.time({
        year = year,
        month = (position + 2) / 3,
        day = day,
        hour = hour,
        min = min,
        sec = sec,
        isdst = false,
      })
    )
end

local BELOW_SESSION = { ConsistentPrefix = true, Eventual = true }

---@param account table
---@return boolean
local function check_consistency(account)
  local policy = account.userConsistencyPolicy
  local level = type(policy) == "table" and policy.defaultConsistencyLevel
  if BELOW_SESSION[level] then
    return report(
      "warn",
      "consistency",
      level .. ", so a read can miss this process's own write",
      "No write is lost by that, but updates and leases retry more. Session is Azure's default."
    )
  end
  return type(level) ~= "string" or report("ok", "consistency", level)
end

---@param client tributary.Client
---@param options table
---@return boolean
local function check_account(client, options)
  local account, message, failure = client:read_account(options)
  local skew = account and skew_from(account.server_date)
  local failed_at = failure and stage_of(failure)
    or math.abs(skew or 0) > MAX_SKEW_SECONDS and "clock"
  local identity = identity_of(client)
  local details = {
    endpoint = client.endpoint,
    TLS = client.endpoint:find("^https") and "connected"
      or "not used, since the endpoint is plain http://",
    credential = identity or account and "accepted" or "not judged",
    clock = skew and ("%d s from the server's"):format(math.abs(skew)) or "the server gave no date",
  }
  for _, stage in ipairs(STAGES) do
    if stage == failed_at and stage == "credential" and identity then
      return report(
        "FAIL",
        stage,
        identity .. ": " .. message,
        LACKS_A_ROLE[(failure or {}).reason] and role_remedy(client, "Reader")
          or "See that this identity exists, in the account's tenant, and that its settings are current."
      )
    elseif stage == failed_at then
      return report("FAIL", stage, message or details[stage], REMEDIES[stage])
    end
    report("ok", stage, details[stage])
  end
  return check_consistency(account --[[@as table]])
end

---Neither request can change anything: no item has that id, and none has that etag.
---@param client tributary.Client
---@param container tributary.Container
---@param options table
---@return boolean
local function check_roles(client, container, options)
  local _, _, unread = container:read_item("check", "check", options)
  if unread then
    return report(
      "FAIL",
      "role",
      unread.message,
      LACKS_A_ROLE[unread.reason] and role_remedy(client, "Reader") or nil
    )
  end
  local _, _, unwritten =
    container:delete_item("check", "check", { timeout = options.timeout, if_match = '"none"' })
  if unwritten and LACKS_A_ROLE[unwritten.reason] then
    return report(
      "warn",
      "role",
      "it may read, and may not write",
      role_remedy(client, "Contributor")
    )
  end
  return report(
    unwritten and "warn" or "ok",
    "role",
    unwritten and unwritten.message or "it may read and write"
  )
end

---@param client tributary.Client
---@param container tributary.Container
---@param options table
---@return boolean
local function check_container(client, container, options)
  local properties, message, failure = container:read_properties(options)
  if failure and LACKS_A_ROLE[failure.reason] then
    return report("FAIL", "role", failure.message, role_remedy(client, "Reader"))
  elseif not properties then
    return report(
      "FAIL",
      "container",
      tostring(message),
      "Check both names, whose case counts. A host's first start, or `tributary copy`, creates them."
    )
  end
  report("ok", "container", container.database_id .. "/" .. container.id)
  local key = properties.partitionKey or {}
  local path = table.concat(key.paths or {}, ",")
  if path ~= KEY_PATH then
    return report(
      "FAIL",
      "partition key",
      ("'%s', not %s"):format(path, KEY_PATH),
      "A container's path cannot be changed: name another container."
    )
  end
  report("ok", "partition key", path)
  if key.version ~= 2 then
    return report(
      "warn",
      "hash version",
      "1, so streams whose keys share 100 bytes share a partition",
      "It works. For version 2, `tributary copy` the snapshots to a new container."
    )
  end
  return report("ok", "hash version", "2")
end

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local address = arguments.store
  if address.path then
    local opened, problem = pcall(stores.open, stores, address)
    terminal.stop_if_interrupted()
    return opened and report("ok", "file", address.path)
      or report(
        "FAIL",
        "file",
        tostring(problem),
        "Check the path and its permissions. A host's first start, or `tributary copy`, creates the file."
      )
  end
  local client = stores:client(nil, { max_retries = 5 }) -- an outage is a finding, and is not waited out
  local container = terminal.must(client:container(address.database_id, address.container_id))
  return check_account(client, stores:options())
    and check_container(client, container, stores:options())
    and (not identity_of(client) or check_roles(client, container, stores:options()))
end
