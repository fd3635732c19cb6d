-- Ways to sign in with Entra ID. Each gives a token_provider. The environment is read when one is
-- made, since nginx hides it from workers.
local azure_cli = require("tributary.credentials.azure_cli")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local entra = require("tributary.credentials.entra")
local failures = require("tributary.support.failure")
local managed_identity = require("tributary.credentials.managed_identity")
local settings = require("tributary.credentials.settings")
local text = require("tributary.support.text")

---@alias tributary.TokenProvider fun(scope: string, options: tributary.CallOptions): string?, number|string|nil, table?

---@alias tributary.TokenFetcher fun(scope: string, call: tributary.Call): tributary.Token?, tributary.Failure?

---@class tributary.Token
---@field text string
---@field expires number in Unix seconds
---@field refresh_in? number

---@class tributary.CredentialOptions: tributary.ConnectionOptions
---@field tenant_id? string
---@field client_id? string
---@field client_secret? string
---@field certificate_path? string
---@field certificate_password? string
---@field send_certificate_chain? boolean
---@field token_file? string
---@field authority_host? string
---@field identity_endpoint? string
---@field identity_header? string
---@field metadata_host? string
---@field command? string

local credentials = {}

local WAYS = {
  client_secret = entra.client_secret,
  client_certificate = entra.client_certificate,
  workload_identity = entra.workload_identity,
  managed_identity = managed_identity,
  azure_cli = azure_cli,
}

---@type table<tributary.TokenProvider, { credential: string, client_id: string? }>
local descriptions = setmetatable({}, { __mode = "k" })

---@param name string
---@param given tributary.CredentialOptions with the environment's values filled in
---@return tributary.TokenProvider? provider, tributary.Failure? failure
local function make(name, given)
  -- As in the SDKs: on AKS the VM's service has the node's identity, not the pod's.
  local is_federated = given.token_file and given.tenant_id and given.client_id
  if name == "managed_identity" and is_federated and not given.identity_endpoint then
    name = "workload_identity"
  end
  local fetch, failure = WAYS[name](given)
  if not fetch then
    return nil,
      failures.new(
        "configuration",
        name .. ": " .. failures.text(failure --[[@as tributary.Failure]]),
        { reason = "sign_in" }
      )
  end
  local function provider(scope, options)
    local token, refusal = fetch(scope, (Call.begin(options)))
    if not token then
      return failures.pass(refusal)
    end
    return token.text, token.expires, { refresh_in = token.refresh_in }
  end
  descriptions[provider] =
    { credential = name, client_id = name ~= "azure_cli" and given.client_id or nil }
  return provider
end

---What AZURE_TOKEN_CREDENTIALS can name. "prod" is whichever the environment has, or else a VM's.
local NAMED = {
  environmentcredential = "client_secret",
  workloadidentitycredential = "workload_identity",
  managedidentitycredential = "managed_identity",
  azureclicredential = "azure_cli",
  dev = "azure_cli",
}

local CHOICES =
  "Set AZURE_CLIENT_SECRET, AZURE_CLIENT_CERTIFICATE_PATH, AZURE_FEDERATED_TOKEN_FILE or IDENTITY_ENDPOINT; or set AZURE_TOKEN_CREDENTIALS to ManagedIdentityCredential (a VM), AzureCliCredential, EnvironmentCredential, WorkloadIdentityCredential, prod or dev"

---@param given tributary.CredentialOptions
---@return string? name of the first way that has its settings
local function find_configured(given)
  if given.client_secret then
    return "client_secret"
  elseif given.certificate_path then
    return "client_certificate"
  elseif given.token_file then
    return "workload_identity"
  elseif given.identity_endpoint then
    return "managed_identity"
  end
end

---@param given tributary.CredentialOptions
---@param named string? the value of AZURE_TOKEN_CREDENTIALS
---@return string? name
local function choose(given, named)
  local configured, word = find_configured(given), named and text.fold(named)
  if not word then
    return configured
  elseif word == "prod" then
    return configured or "managed_identity"
  elseif word == "environmentcredential" and configured == "client_certificate" then
    return configured
  end
  return NAMED[word]
end

---@param options tributary.CredentialOptions
---@return tributary.TokenProvider? provider, tributary.Failure? failure
function credentials.by_environment(options)
  local given = settings.complete(options)
  local named = settings.variable("AZURE_TOKEN_CREDENTIALS")
  local name = choose(given, named)
  if not name then
    local problem = named and "AZURE_TOKEN_CREDENTIALS names no way that this library has. "
      or "the environment shows no way to sign in. "
    return nil, failures.new("configuration", problem .. CHOICES, { reason = "sign_in" })
  end
  return make(name, given)
end

---@type table<string, fun(options: tributary.CredentialOptions?): tributary.TokenProvider?, string?, tributary.Failure?>
credentials.public = {}
for name in pairs(WAYS) do
  credentials.public[name] = function(options)
    return failures.result(make(name, settings.complete(check.options(options, settings.OPTIONS))))
  end
end

---Chooses by the environment alone, and sends no request.
function credentials.public.default(options)
  return failures.result(credentials.by_environment(check.options(options, settings.OPTIONS)))
end

---@param provider any
---@return { credential: string, client_id: string? }? description nil for a user's own
function credentials.describe(provider)
  return descriptions[provider]
end

return credentials
