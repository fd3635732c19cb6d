-- Whoever has run `az login`. The program is started without a shell.
local core = require("tributary.core")
local expiry = require("tributary.credentials.expiry")
local failures = require("tributary.support.failure")
local settings = require("tributary.credentials.settings")
local TokenServer = require("tributary.credentials.token_server")

-- `az` renews its own token five minutes before the end, so what it prints lasts about that long.
local SECONDS_WITHOUT_EXPIRY = 300

-- `az` exits with the same status for nearly every failure, so only its words tell them apart.
local SIGNS_OF_AN_OUTAGE = {
  "Max retries exceeded",
  "ConnectionError",
  "Connection aborted",
  "Read timed out",
  "ensure you have network connection",
  "temporarily_unavailable",
}

---@param errors string what `az` printed
---@return tributary.Failure
local function explain(errors)
  local words = TokenServer.mask(
    errors:match("ERROR[^\r\n]*") or errors:match("[^\r\n]+") or "it printed no token"
  )
  if errors:find("certificate verify failed", 1, true) then
    return failures.new(
      "unavailable",
      "the Azure CLI rejected the server's certificate: " .. words,
      { reason = "certificate" }
    )
  end
  for _, sign in ipairs(SIGNS_OF_AN_OUTAGE) do
    if errors:find(sign, 1, true) then
      return failures.new("unavailable", "the Azure CLI could not reach Entra ID: " .. words)
    end
  end
  return failures.new(
    "unauthorized",
    "the Azure CLI gave no token; try `az login`: " .. words,
    { reason = words:match("AADSTS%d+") }
  )
end

---@param call tributary.Call
---@param words string[]
---@return string[]? outputs the standard one, and that for errors
---@return tributary.Failure? failure
local function run(call, words)
  local driver = call:driver()
  local child, _, failure = core.start_child(words)
  if not child then
    return nil, failure
  end
  local outputs = {}
  while not outputs[1] and not call:is_over() do
    driver:wait_readable(child:pipes(), call)
    outputs = { child:output() }
  end
  child:close()
  if not outputs[1] then
    return nil, call:ending("while it waited for " .. words[1])
  end
  return outputs
end

---@param given tributary.CredentialOptions
---@return tributary.TokenFetcher? fetch, tributary.Failure? failure
return function(given)
  local problem = settings.find_bad_tenant(given.tenant_id)
  if problem then
    return nil, failures.new("configuration", problem)
  end

  return function(scope, call)
    -- `az` is itself a shell script on some systems, and would take a leading '-' for an option.
    if not scope:find("^[A-Za-z0-9][A-Za-z0-9._:/-]*$") then
      return nil, failures.new("configuration", "the scope has characters that no Azure scope has")
    end
    local outputs, failure = run(call, {
      given.command or "az",
      "account",
      "get-access-token",
      "-o",
      "json",
      "--scope",
      scope,
      given.tenant_id and "--tenant",
      given.tenant_id,
    })
    if not outputs then
      return nil, failure
    end
    local answer = core.json.decode(outputs[1])
    if type(answer) ~= "table" or type(answer.accessToken) ~= "string" then
      return nil, explain(outputs[2])
    end
    return {
      text = answer.accessToken,
      expires = expiry.of(answer) or os.time() + SECONDS_WITHOUT_EXPIRY,
    }
  end
end
