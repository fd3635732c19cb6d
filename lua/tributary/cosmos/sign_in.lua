-- Turns a user's function into a secret for the account.
local clouds = require("tributary.credentials.clouds")
local core = require("tributary.core")
local credentials = require("tributary.credentials")
local failures = require("tributary.support.failure")
local settings = require("tributary.credentials.settings")
local tables = require("tributary.support.tables")

---@class tributary.SecretSource
---@field name string
---@field noun string
---@field identity table
---@field fetch fun(call: tributary.Call): tributary.Failure? it gives the account the secret

local sign_in = {}

local UNKNOWN_RESOURCE = "AADSTS500011"
-- No lifetime is this long, and no date this early.
local SMALLEST_DATE = 1e9

---A transient failure is `unavailable`, and any other but `configuration` is a refusal.
---@return tributary.Failure
local function classify(message, cause)
  local failure = failures.adopt("unauthorized", message or "it returned nothing", cause)
  local code = failures.is_transient(failure) and "unavailable"
    or failure.code == "configuration" and failure.code
    or "unauthorized"
  -- A user's provider has only Entra's own words to tell its code by.
  local reason = failure.reason or not cause and tostring(message):match("AADSTS%d+") or nil
  return (
    failures.new(
      code,
      failures.text(failure),
      { reason = reason, retry_after = tonumber(failure.retry_after) }
    )
  )
end

---Who a token says that it is for. Nothing is verified: it is only shown.
---@param token string
---@return table
local function claims_of(token)
  local payload = (token:match("^[^.]+%.([^.]+)%.") or ""):gsub("%-", "+"):gsub("_", "/")
  local claims = core.json.decode(core.from_base64(payload .. ("="):rep(-#payload % 4)) or "")
  return type(claims) == "table" and claims or {}
end

---@param value any
---@return string?
local function shown(value)
  return type(value) == "string" and core.printable(value:sub(1, 200)) or nil
end

---The scopes to try, in order. The Cosmos SDKs fall back to the public cloud's in every cloud.
---@param origin string
---@return string[]
local function scopes_for(origin)
  local override, cloud = settings.variable("AZURE_COSMOS_AAD_SCOPE_OVERRIDE"), clouds.of(origin)
  return override and { override }
    or {
      origin:gsub(":%d+$", "") .. "/.default",
      cloud.scope,
      cloud ~= clouds.PUBLIC and clouds.PUBLIC.scope or nil,
    }
end

---@param account tributary.core.Account
---@param provider tributary.TokenProvider
---@param origin string
---@return tributary.SecretSource
local function token_source(account, provider, origin)
  local scopes = scopes_for(origin)
  local identity = tables.merge({ credential = "token_provider" }, credentials.describe(provider))

  local function fetch(call)
    local token, expiry, details = provider(scopes[1], call:inner_options())
    if not token then
      local failure = classify(expiry, details)
      if failure.reason ~= UNKNOWN_RESOURCE or #scopes == 1 then
        return failure
      end
      table.remove(scopes, 1)
      return fetch(call)
    end
    expiry = tonumber(expiry)
    if type(token) ~= "string" or not expiry or not core.is_whole(math.floor(expiry)) then
      return classify(
        "it must return the token, and its expiry in Unix seconds or its lifetime in seconds"
      )
    end
    local refresh_in = type(details) == "table"
        and core.is_whole(details.refresh_in)
        and details.refresh_in
      or nil
    local _, _, failure = account:set_token(
      token,
      math.floor(expiry) + (expiry < SMALLEST_DATE and os.time() or 0),
      refresh_in
    )
    local claims = claims_of(token)
    identity.object_id, identity.name = shown(claims.oid), shown(claims.upn or claims.unique_name)
    identity.client_id = identity.client_id or shown(claims.appid or claims.azp)
    return failure and classify(failures.text(failure))
  end
  return { name = identity.credential, noun = "token", identity = identity, fetch = fetch }
end

---@param account tributary.core.Account
---@param give fun(options: tributary.CallOptions): string?, string?, tributary.Failure?
---@return tributary.SecretSource
local function key_source(account, give)
  local function fetch(call)
    local key, message, failure = give(call:inner_options())
    if type(key) ~= "string" then
      return classify(not key and message or "it must return the account key", failure)
    end
    return (select(3, account:set_key(key)))
  end
  return {
    name = "the key function",
    noun = "key",
    identity = { credential = "key" },
    fetch = fetch,
  }
end

---@param account tributary.core.Account
---@param options tributary.ClientOptions
---@param origin string
---@return tributary.SecretSource? source nil for a secret that never changes
function sign_in.source(account, options, origin)
  if type(options.key) == "function" then
    return key_source(account, options.key --[[@as function]])
  end
  return options.token_provider and token_source(account, options.token_provider, origin)
end

---Gives a client that has no secret the default credential, and keeps the tokens of our own
---credentials off plain HTTP and away from proxies that they need not pass.
---@param options tributary.ClientOptions
---@param origin string
---@param needs_token boolean
---@return tributary.ClientOptions? options, tributary.Failure? failure
function sign_in.complete(options, origin, needs_token)
  local provider, failure = options.token_provider, nil
  if needs_token and not provider then
    provider, failure = credentials.by_environment({
      authority_host = settings.variable("AZURE_AUTHORITY_HOST")
        or clouds.of(origin).authority_host,
      ca_file = options.ca_file,
      blocking_ca_file = options.blocking_ca_file,
      proxy = options.proxy,
    })
  end
  if failure then
    return nil,
      failures.new(
        "configuration",
        "the connection string has no AccountKey, and " .. failures.text(failure),
        failure
      )
  elseif not credentials.describe(provider) then
    return options
  end
  local url = assert(core.http.parse_url(origin))
  if not url.tls and not url.loopback then
    return nil,
      failures.new(
        "configuration",
        "an Entra ID token is never sent to plain http://, except on loopback"
      )
  end
  return tables.merge(options, { token_provider = provider, proxy = url.loopback and "" or nil })
end

return sign_in
