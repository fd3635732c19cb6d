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

---@param client tributary.Client
---@param options table
---@return boolean
local function check_account(client, options)
  local account, message, failure = client:read_account(options)
  local skew = account and skew_from(account.server_date)
  local failed_at = failure and stage_of(failure)
    or math.abs(skew or 0) > MAX_SKEW_SECONDS and "clock"
  local details = {
    endpoint = client.endpoint,
    TLS = client.endpoint:find("^https") and "connected"
      or "not used, since the endpoint is plain http://",
    credential = account and "accepted" or "not judged",
    clock = skew and ("%d s from the server's"):format(math.abs(skew)) or "the server gave no date",
  }
  for _, stage in ipairs(STAGES) do
    if stage == failed_at then
      return report("FAIL", stage, message or details[stage], REMEDIES[stage])
    end
    report("ok", stage, details[stage])
  end
  return true
end

---@param container tributary.Container
---@param options table
---@return boolean
local function check_container(container, options)
  local properties, message = container:read_properties(options)
  if not properties then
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
    return opened and report("ok", "file", address.path)
      or report(
        "FAIL",
        "file",
        tostring(problem),
        "Check the path and its permissions. A host's first start, or `tributary copy`, creates the file."
      )
  end
  local client = stores:client()
  local container = terminal.must(client:container(address.database_id, address.container_id))
  return check_account(client, stores:options()) and check_container(container, stores:options())
end
