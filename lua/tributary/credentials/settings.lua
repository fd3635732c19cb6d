-- The options of a credential, and Azure's variables behind them.
local tables = require("tributary.support.tables")
local text = require("tributary.support.text")

local settings = {}

local VARIABLES = {
  tenant_id = "AZURE_TENANT_ID",
  client_id = "AZURE_CLIENT_ID",
  client_secret = "AZURE_CLIENT_SECRET",
  certificate_path = "AZURE_CLIENT_CERTIFICATE_PATH",
  token_file = "AZURE_FEDERATED_TOKEN_FILE",
  authority_host = "AZURE_AUTHORITY_HOST",
  identity_endpoint = "IDENTITY_ENDPOINT",
  identity_header = "IDENTITY_HEADER",
  metadata_host = "AZURE_POD_IDENTITY_AUTHORITY_HOST",
}

settings.OPTIONS = {
  certificate_password = "string",
  send_certificate_chain = "boolean",
  command = "string",
  ca_file = "string",
  blocking_ca_file = "string",
  proxy = "string",
}
for option in pairs(VARIABLES) do
  settings.OPTIONS[option] = "string"
end

---Without the line break that a secret made from a file brings. A blank one is not set.
---@param name string
---@return string?
function settings.variable(name)
  return (os.getenv(name) or ""):match("^%s*(.*%S)")
end

---@param options tributary.CredentialOptions
---@return tributary.CredentialOptions
function settings.complete(options)
  local complete = tables.merge(options)
  for option, variable in pairs(VARIABLES) do
    complete[option] = complete[option] or settings.variable(variable)
  end
  -- A password can begin or end with a space.
  complete.certificate_password = options.certificate_password
    or (os.getenv("AZURE_CLIENT_CERTIFICATE_PASSWORD") or ""):match("[^\r\n]+")
  if options.send_certificate_chain == nil then
    local word = text.fold(settings.variable("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN") or "")
    complete.send_certificate_chain = word == "true" or word == "1"
  end
  return complete
end

---@param given tributary.CredentialOptions
---@param ... string the options that are needed
---@return string? problem
function settings.find_missing(given, ...)
  for _, option in ipairs({ ... }) do
    if (given[option] or "") == "" then
      return ("set %s, or give the option %s"):format(VARIABLES[option], option)
    end
  end
end

---A tenant goes into a path, and onto a command line.
---@param tenant_id string?
---@return string? problem
function settings.find_bad_tenant(tenant_id)
  if tenant_id and not tenant_id:find("^[A-Za-z0-9][A-Za-z0-9.-]*$") then
    return "the tenant id is a GUID or a domain name, and this one has other characters"
  end
end

return settings
