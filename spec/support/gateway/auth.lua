-- What the service checks before it looks at a request's meaning.
local hmac = require("openssl.hmac")
local http = require("spec.support.gateway.http")
local identity = require("spec.support.gateway.identity")
local mime = require("mime")

local auth = {}

local KEY = mime.unb64(assert(os.getenv("TRIBUTARY_SPEC_KEY")))

local function signed_text(request)
  local link = http.unescape(request.path):sub(2)
  local _, slashes = link:gsub("/", "")
  local kind = link:match("([^/]*)/[^/]*$")
  if slashes % 2 == 0 then
    link, kind = link:match("^(.-)/?([^/]*)$")
  elseif kind == "offers" then
    link = link:match("[^/]*$"):lower()
  end
  local date = request.headers["x-ms-date"]
  return ("%s\n%s\n%s\n%s\n\n"):format(request.method:lower(), kind, link, date:lower())
end

local function is_recent(date)
  for age = 0, 20 do
    if date == os.date("!%a, %d %b %Y %H:%M:%S GMT", os.time() + 1 - age) then
      return true
    end
  end
  return false
end

-- Whether an Authorization header has the account key's signature of that text.
function auth.signs(asked)
  local signature = http.unescape(asked.header):match("sig=(.*)")
  return signature == mime.b64(hmac.new(KEY, "sha256"):final(asked.text))
end

local function is_authorized(request, settings)
  local header = request.headers.authorization or ""
  local credential = not header:find("[^%w%%._~-]") and http.unescape(header) or ""
  local signature = credential:match("^type=master&ver=1%.0&sig=([%w+/]+=)$")
  if signature then
    return auth.signs({ header = header, text = signed_text(request) })
  end
  for _, accepted in ipairs(settings.tokens or {}) do
    if credential == accepted then
      return true
    end
  end
  return identity.accepts(credential, request.headers.host)
end

-- A refusal, or nil.
function auth.refuse(request, settings)
  local headers = request.headers
  -- The official SDK sends no date with an Entra ID token.
  if
    not headers["x-ms-date"]
    and identity.accepts(http.unescape(headers.authorization or ""), headers.host)
  then
    return nil
  elseif not settings.any_date and not is_recent(headers["x-ms-date"]) then
    return http.refusal(403, "The authorization token is not valid at the current time.")
  elseif not is_authorized(request, settings) then
    return http.refusal(401, "The input authorization token can't serve the request.")
  elseif headers["x-ms-version"] ~= "2020-07-15" or headers.expect then
    return http.refusal(400, "x-ms-version is wrong, or there is an Expect header")
  elseif not (headers["x-ms-cosmos-sdk-supportedcapabilities"] or ""):find("^[13]$") then
    return http.refusal(
      400,
      "The account has partition merge, and this client does not support it."
    )
  elseif request.path:find("[^%w%%/._~-]") then
    return http.refusal(400, "the path is not escaped")
  elseif (headers["x-ms-documentdb-partitionkey"] or ""):find("[^ -~]") then
    return http.refusal(400, "the partition key header is not ASCII")
  elseif #request.body > 2 * 1024 * 1024 then
    return http.refusal(413, "Request size is too large")
  end
end

return auth
