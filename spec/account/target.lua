-- The account under test, and the database that is ours in it.
local tributary = require("tributary")

local target = {
  connection_string = os.getenv("TRIBUTARY_CONNECTION_STRING") or "",
  database = assert(os.getenv("TRIBUTARY_SPEC_DATABASE"), "run this with spec/run --account"),
}
target.path = "/dbs/" .. target.database

-- `settings` is more of a connection string, in which the last of a name wins.
function target.client(options, settings)
  return tributary.cosmos_client(target.connection_string .. ";" .. (settings or ""), options)
end

-- A new container can be missing for a moment.
function target.await(container)
  for _ = 1, 20 do
    if not select(2, container:read_item("a", "a")) then
      return
    end
    tributary.sleep(0.25)
  end
end

local function any_case(text)
  return (
    text:gsub(".", function(character)
      return character:find("%a") and "[" .. character:lower() .. character:upper() .. "]"
        or character:gsub("%p", "%%%0")
    end)
  )
end

function target.keyless_client(options)
  local keyless = target.connection_string:gsub(any_case("AccountKey") .. "[^;]*;?", "")
  return tributary.cosmos_client(keyless, options)
end

-- The service's own messages can quote a token, the account's name, and this machine's address.
function target.redact(text)
  local host = assert(target.client()).endpoint:match("//([^/]+)"):gsub(":%d+$", "")
  for key in target.connection_string:gmatch(any_case("AccountKey") .. "[%s='\"]+([%w+/]+)") do
    text = text:gsub(any_case(key) .. "=*", "KEY")
  end
  return (
    text
      :gsub("(%a+:\\?/\\?/)[^/\\%s]+", "%1HOST")
      :gsub(any_case(host), "HOST")
      :gsub(any_case(host:match("^[^.]*%a[^.]*") or host), "ACCOUNT")
      :gsub(any_case("sig") .. "[=%%][^%s\"']+", "SIGNATURE")
      :gsub("%d+%.%d+%.%d+%.%d+", "ADDRESS")
      :gsub("%x*:%x*:%x*:[%x:]+", "ADDRESS")
      :gsub("%x*::[%x:]+", "ADDRESS")
  )
end

return target
