-- Entra ID's token endpoint, App Service's and a VM's, as strict as their documentation. Settings:
-- `assertion`, `certificate`, `chain`, `token_seconds`, and `unknown_resource` for a tenant without
-- the account's own scope.
local find_bad_assertion = require("spec.support.gateway.assertion")
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")
local mime = require("mime")

local identity = {}

local TENANT, CLIENT, SECRET, HEADER = "tenant-1", "client-1", "s3cr3t +&=é%value", "h3ad3r-s3cr3t"
local ANY_ACCOUNT = "https://cosmos.azure.com"
local issued, count = {}, 0

local function fields_of(text)
  local fields = {}
  for name, value in text:gmatch("([^&=]+)=([^&]*)") do
    assert(not fields[name], "a field came twice")
    fields[name] = http.unescape((value:gsub("%+", " ")))
  end
  return fields
end

local function refusal(status, code, words)
  return {
    status = status,
    body = {
      error = "invalid_request",
      error_description = ("AADSTS%d: %s\r\nTrace ID: 1"):format(code, words),
      error_codes = { code },
    },
  }
end

local function issue(resource, settings, describe)
  if settings.unknown_resource and resource ~= ANY_ACCOUNT then
    return refusal(400, 500011, "The resource principal was not found in the tenant.")
  end
  count = count + 1
  local claims =
    mime.b64(json.encode({ aud = resource, oid = "object-1", appid = CLIENT, n = count }))
  local token = "eyJhbGciOiJub25lIn0."
    .. claims:gsub("=", ""):gsub("%+", "-"):gsub("/", "_")
    .. ".c2ln"
  local seconds = settings.token_seconds or 3600
  issued[token] = { resource = resource, expires = os.time() + seconds }
  local body = describe(seconds)
  body.access_token, body.token_type = token, "Bearer"
  return { status = 200, headers = { ["Content-Type"] = "application/json" }, body = body }
end

local function entra(request, tenant, settings)
  local form = fields_of(request.body)
  local is_asserted = form.client_assertion_type
    == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
  if
    request.method ~= "POST"
    or not (request.headers["content-type"] or ""):find("^application/x%-www%-form%-urlencoded")
  then
    return refusal(400, 900561, "The endpoint only accepts POST requests with a form.")
  elseif tenant ~= TENANT then
    return refusal(400, 90002, "Tenant not found.")
  elseif form.grant_type ~= "client_credentials" or form.client_id ~= CLIENT then
    return refusal(400, 700016, "The application was not found.")
  elseif not (form.scope or ""):find("^%S+/%.default$") then
    return refusal(400, 1002012, "The scope must end in /.default.")
  elseif is_asserted and form.client_assertion:find("^eyJ") then
    local audience = ("https://%s%s"):format(request.headers.host, request.path:match("[^?]*"))
    local problem = find_bad_assertion(form.client_assertion, CLIENT, audience, settings)
    if problem then
      return refusal(401, 700027, ("%s: %s"):format(problem, form.client_assertion))
    end
  elseif is_asserted and form.client_assertion ~= settings.assertion then
    return refusal(
      401,
      700024,
      "The assertion is not within its valid time range: " .. form.client_assertion
    )
  elseif not is_asserted and form.client_secret ~= SECRET then
    return refusal(401, 7000215, "Invalid client secret provided: " .. tostring(form.client_secret))
  end
  return issue(form.scope:match("(.*)/%.default"), settings, function(seconds)
    return { expires_in = seconds }
  end)
end

local function managed(request, query, version, header, value, settings)
  if
    request.method ~= "GET"
    or query["api-version"] ~= version
    or request.headers[header] ~= value
  then
    return {
      status = 400,
      body = {
        error = "invalid_request",
        error_description = "Required header or version not specified",
      },
    }
  elseif
    (query.client_id or CLIENT) ~= CLIENT
    or not query.resource
    or query.resource:find("%.default")
  then
    return {
      status = 400,
      body = { error = "invalid_request", error_description = "Identity not found" },
    }
  end
  return issue(query.resource, settings, function(seconds)
    -- A VM's lifetime counts from when it cached the token.
    return {
      expires_on = tostring(os.time() + seconds),
      expires_in = header == "metadata" and "86399" or nil,
      resource = query.resource,
    }
  end)
end

-- A reply, or nil for a request that is not about signing in.
function identity.answer(request, settings)
  local path, query = request.path:match("^([^?]*)%??(.*)")
  local tenant, endpoint = path:match("^/([^/]+)(/.*)")
  if endpoint == "/oauth2/v2.0/token" then
    return entra(request, tenant, settings)
  elseif endpoint == "/v2.0/.well-known/openid-configuration" then
    local base = ("https://%s/%s"):format(request.headers.host, tenant)
    return {
      status = 200,
      body = {
        issuer = base .. "/v2.0",
        token_endpoint = base .. "/oauth2/v2.0/token",
        authorization_endpoint = base .. "/oauth2/v2.0/authorize",
        jwks_uri = base .. "/keys",
      },
    }
  elseif path == "/msi/token" then
    return managed(request, fields_of(query), "2019-08-01", "x-identity-header", HEADER, settings)
  elseif path:find("^/metadata/identity/oauth2/token/?$") then
    return managed(request, fields_of(query), "2018-02-01", "metadata", "true", settings)
  end
end

function identity.accepts(credential, host)
  local token = issued[credential:match("^type=aad&ver=1%.0&sig=(.*)")]
  return token ~= nil
    and os.time() < token.expires
    and (token.resource == ANY_ACCOUNT or token.resource:match("//([^:]*)") == host:match("[^:]*"))
end

return identity
