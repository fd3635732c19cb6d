-- Whoever has run `az login`. The program is started without a shell.
local core = require("tributary.core")
local expiry = require("tributary.credentials.expiry")
local failures = require("tributary.support.failure")
local settings = require("tributary.credentials.settings")
local TokenServer = require("tributary.credentials.token_server")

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
    local expires = type(answer) == "table"
      and type(answer.accessToken) == "string"
      and expiry.of(answer)
    if not expires then
      local words = TokenServer.mask(
        outputs[2]:match("ERROR[^\r\n]*") or outputs[2]:match("[^\r\n]+") or "it printed no token"
      )
      return nil,
        failures.new(
          "unauthorized",
          "the Azure CLI gave no token; try `az login`: " .. words,
          { reason = words:match("AADSTS%d+") }
        )
    end
    return { text = answer.accessToken, expires = expires }
  end
end
