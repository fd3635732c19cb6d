-- Checks a certificate's assertion as Entra ID documents it. The `openssl` program verifies it.
local json = require("spec.support.gateway.json")
local mime = require("mime")
local x509 = require("openssl.x509")

local function decode(base64url)
  return mime.unb64(base64url:gsub("%-", "+"):gsub("_", "/") .. ("="):rep(-#base64url % 4))
end

local function file_of(bytes)
  local path = os.tmpname()
  local file = assert(io.open(path, "wb"))
  file:write(bytes)
  file:close()
  return path
end

local function is_signed_by(certificate, text, signature)
  local paths = { file_of(tostring(certificate:getPublicKey())), file_of(signature), file_of(text) }
  local verified = os.execute(
    (
      "unset LD_PRELOAD; openssl dgst -sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:32"
      .. " -verify %s -signature %s %s >/dev/null 2>&1"
    ):format(table.unpack(paths))
  )
  for _, path in ipairs(paths) do
    os.remove(path)
  end
  return verified
end

local function chain_of(header)
  local subjects = {}
  for position, der in ipairs(header.x5c or {}) do
    subjects[position] = x509.new(mime.unb64(der), "DER"):getSubject():all()[1].blob
  end
  return table.concat(subjects, " ")
end

-- What is wrong with it, or nil. `settings.certificate` is the registered one, as PEM, and
-- `settings.chain` the common names that must come with it.
return function(assertion, client_id, audience, settings)
  local head, body, signature = assertion:match("^([%w_-]+)%.([%w_-]+)%.([%w_-]+)$")
  if not head then
    return "it is not a JSON Web Token"
  end
  local header, claims = json.decode(decode(head)), json.decode(decode(body))
  local certificate, now = x509.new(settings.certificate), os.time()
  if
    header.alg ~= "PS256" or decode(header["x5t#S256"] or "") ~= certificate:digest("sha256", "s")
  then
    return "the certificate is not registered"
  elseif not is_signed_by(certificate, head .. "." .. body, decode(signature)) then
    return "the signature is wrong"
  elseif claims.aud ~= audience or claims.iss ~= client_id or claims.sub ~= client_id then
    return "it is from or for another"
  elseif not claims.jti or claims.nbf > now + 1 or claims.exp <= now or claims.exp > now + 601 then
    return "it has no id, or is not valid now"
  elseif chain_of(header) ~= (settings.chain or "") then
    return "the chain is: " .. chain_of(header)
  end
end
