-- An application that proves itself to Entra ID: by a secret, by a certificate, or by a token that
-- Kubernetes signed.
local certificate = require("tributary.credentials.certificate")
local clouds = require("tributary.credentials.clouds")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local settings = require("tributary.credentials.settings")
local tables = require("tributary.support.tables")
local TokenServer = require("tributary.credentials.token_server")

local entra = {}

local ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
local MAX_ASSERTION_BYTES = 64 * 1024

---@param given tributary.CredentialOptions
---@param proof_option string
---@param prove fun(url: string): table?, tributary.Failure? the fields of the form that hold the secret
---@return tributary.TokenFetcher? fetch, tributary.Failure? failure
local function provider(given, proof_option, prove)
  local authority = given.authority_host or clouds.PUBLIC.authority_host
  local url, _, failure =
    core.http.parse_url(authority:find("://") and authority or "https://" .. authority)
  local problem = settings.find_missing(given, "tenant_id", "client_id", proof_option)
    or settings.find_bad_tenant(given.tenant_id)
    or failure and "authority_host: " .. failures.text(failure)
    or url
      and not url.tls
      and not url.loopback
      and "authority_host is plain http:// and not loopback"
  if not url or problem then
    return nil, failures.new("configuration", problem --[[@as string]])
  end
  url.path = ("%s/%s/oauth2/v2.0/token"):format(url.path:gsub("/+$", ""), given.tenant_id)
  local server, client_id = TokenServer.new(url, given), given.client_id

  return function(scope, call)
    local proof, refusal = prove(server.url)
    if not proof then
      return nil, refusal
    end
    return server:ask(call, {
      form = tables.merge(
        proof,
        { grant_type = "client_credentials", client_id = client_id, scope = scope }
      ),
      secret = proof.client_secret or proof.client_assertion,
    })
  end
end

---@param given tributary.CredentialOptions
---@return tributary.TokenFetcher? fetch, tributary.Failure? failure
function entra.client_secret(given)
  return provider(given, "client_secret", function()
    return { client_secret = given.client_secret }
  end)
end

---The file is read for each request, since it may have been replaced. If that fails, the last one
---serves: nginx's workers often may not read what their master did.
---@param given tributary.CredentialOptions
---@return tributary.TokenFetcher? fetch, tributary.Failure? failure
function entra.client_certificate(given)
  local signer
  local function read()
    local found, failure = certificate.read(given.certificate_path, given.certificate_password)
    if found and signer then
      signer:close()
    end
    signer = found or signer
    return failure
  end
  local fetch, failure = provider(given, "certificate_path", function(url)
    read()
    local assertion, refusal = certificate.assertion(signer, given, url)
    return assertion and { client_assertion = assertion, client_assertion_type = ASSERTION_TYPE },
      refusal
  end)
  failure = failure or read()
  if failure then
    return nil, failure
  end
  return fetch
end

---Kubernetes replaces the file every hour or so, so it is read for each request.
---@param given tributary.CredentialOptions
---@return tributary.TokenFetcher? fetch, tributary.Failure? failure
function entra.workload_identity(given)
  return provider(given, "token_file", function()
    local file, problem = io.open(given.token_file, "rb")
    local assertion = file and (file:read(MAX_ASSERTION_BYTES) or ""):match("[!-~]+")
    if file then
      file:close()
    end
    if not assertion then
      return nil,
        failures.new(
          "configuration",
          "the federated token file: " .. (problem or given.token_file .. " holds no token")
        )
    end
    return { client_assertion = assertion, client_assertion_type = ASSERTION_TYPE }
  end)
end

return entra
