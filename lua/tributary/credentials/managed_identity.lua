-- The identity that Azure gives to an App Service, a Container App or a VM.
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local settings = require("tributary.credentials.settings")
local tables = require("tributary.support.tables")
local TokenServer = require("tributary.credentials.token_server")

local METADATA_HOST, METADATA_PATH = "http://169.254.169.254", "/metadata/identity/oauth2/token"
-- The services give these while they start or are being updated.
local TRANSIENT_ON_A_VM, TRANSIENT_IN_AN_APP = { 404, 410 }, { 404 }
-- No variable shows that a machine is a VM, and elsewhere the address often swallows packets.
local TRIES, CONNECT_SECONDS = 3, 1

---Both have IDENTITY_ENDPOINT too, and other protocols.
---@return string?
local function find_other_platform()
  local platform = settings.variable("IDENTITY_SERVER_THUMBPRINT") and "Service Fabric"
    or settings.variable("IMDS_ENDPOINT") and "Azure Arc"
  return platform and platform .. " is not supported: give a token_provider of your own" or nil
end

---@param address string
---@param url tributary.core.Url
---@return boolean
local function is_the_platforms(address, url)
  return url.loopback
    or url.host:find("^169%.254%.%d+%.%d+$") ~= nil
    or address == settings.variable("IDENTITY_ENDPOINT")
end

---@param given tributary.CredentialOptions
---@return tributary.core.Url? url, string? problem
local function find_service(given)
  local address = given.identity_endpoint
  if address then
    local problem = find_other_platform() or settings.find_missing(given, "identity_header")
    if problem then
      return nil, problem
    end
  else
    address = (given.metadata_host or METADATA_HOST):gsub("/+$", "") .. METADATA_PATH
  end
  local url, _, failure = core.http.parse_url(address)
  if not url then
    return nil, failures.text(failure --[[@as tributary.Failure]])
  elseif not url.tls and not is_the_platforms(address, url) then
    return nil, "its address is plain http://, and is neither local nor the platform's own"
  end
  return url
end

---@param given tributary.CredentialOptions
---@return tributary.TokenFetcher? fetch, tributary.Failure? failure
return function(given)
  local is_vm = not given.identity_endpoint
  local url, problem = find_service(given)
  if not url then
    return nil, failures.new("configuration", problem --[[@as string]])
  end
  local server = TokenServer.new(
    url,
    tables.merge(given, { proxy = "" }),
    is_vm and TRANSIENT_ON_A_VM or TRANSIENT_IN_AN_APP
  )
  local misses = 0

  return function(scope, call)
    local token, refusal = server:ask(call, {
      query = {
        ["api-version"] = is_vm and "2018-02-01" or "2019-08-01",
        resource = (scope:gsub("/%.default$", "")),
        client_id = given.client_id,
      },
      header = is_vm and "Metadata: true" or "X-IDENTITY-HEADER: " .. given.identity_header,
      secret = not is_vm and given.identity_header or nil,
      connect_seconds = is_vm and not server.has_answered and CONNECT_SECONDS or nil,
    })
    if not is_vm or server.has_answered or call:is_over() then
      return token, refusal
    end
    ---@cast refusal -nil
    misses = misses + 1
    if misses < TRIES or not failures.is_transient(refusal) then
      return nil, refusal
    end
    local advice =
      "this machine seems to have no identity service; outside Azure, sign in another way: "
    return nil,
      failures.new(
        "unavailable",
        advice .. failures.text(refusal),
        { reason = "no_identity_service" }
      )
  end
end
