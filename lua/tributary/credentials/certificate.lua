-- An application's certificate: its file, and the assertions that it signs.
local core = require("tributary.core")
local failures = require("tributary.support.failure")

local certificate = {}

local MAX_FILE_BYTES = 1024 * 1024
local ASSERTION_SECONDS = 600

---OpenSSL wants each PEM marker on a line of its own. Editors and shells add byte order marks,
---UTF-16 and indents, `cat` joins files without a line break, and Key Vault gives PKCS#12 in base64.
---@param bytes string
---@return string
local function tidy(bytes)
  local text, blocks = bytes:gsub("%z", ""), {}
  for label, body in text:gmatch("%-%-%-%-%-BEGIN ([A-Z0-9 ]+)%-%-%-%-%-%s*(.-)%-%-%-%-%-END ") do
    local lines = body:gsub("[ \t\r]*\n[ \t]*", "\n")
    blocks[#blocks + 1] = ("-----BEGIN %s-----\n%s-----END %s-----\n"):format(label, lines, label)
  end
  return blocks[1] and table.concat(blocks)
    or core.from_base64((text:gsub("^[\128-\255]+", ""):gsub("%s", "")))
    or bytes
end

---@param path string
---@param password string?
---@return tributary.core.Certificate? certificate, tributary.Failure? failure
function certificate.read(path, password)
  if path:find("-----BEGIN", 1, true) or #path > 1024 then
    return nil,
      failures.new("configuration", "the certificate's path holds its contents: name a file")
  end
  local file, problem = io.open(path, "rb")
  if not file then
    return nil, failures.new("configuration", "the certificate file " .. problem)
  end
  local bytes, unreadable = file:read(MAX_FILE_BYTES)
  file:close()
  local found, _, failure = core.read_certificate(tidy(bytes or ""), password)
  if failure then
    local cause = unreadable or not bytes and "it is empty" or failures.text(failure)
    return nil, failures.new(failure.code, ("the certificate file %s: %s"):format(path, cause))
  end
  return found
end

---@param bytes string
---@return string
local function base64url(bytes)
  return (core.to_base64(bytes):gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" }))
end

---@return string
local function new_guid()
  local bytes = assert(core.from_base64(core.random_id() .. core.random_id()))
  return (("xxxx-xx-xx-xx-xxxxxx"):gsub("x", "%%02x"):format(bytes:byte(1, 16)))
end

---A JSON Web Token with the fields that MSAL sends.
---@param signer tributary.core.Certificate
---@param given tributary.CredentialOptions
---@param audience string the address that it is sent to
---@return string? assertion, tributary.Failure? failure
function certificate.assertion(signer, given, audience)
  local header = { alg = "PS256", typ = "JWT", ["x5t#S256"] = base64url(signer:thumbprint()) }
  if given.send_certificate_chain then
    header.x5c = {}
    for position, der in ipairs(signer:chain()) do
      header.x5c[position] = core.to_base64(der)
    end
  end
  local now = os.time()
  local claims, _, malformed = core.json.encode({
    aud = audience,
    iss = given.client_id,
    sub = given.client_id,
    jti = new_guid(),
    iat = now,
    nbf = now,
    exp = now + ASSERTION_SECONDS,
  })
  if not claims then
    return nil, malformed
  end
  local text = base64url(assert(core.json.encode(header))) .. "." .. base64url(claims)
  local signature, _, failure = signer:sign(text)
  return signature and text .. "." .. base64url(signature), failure
end

return certificate
