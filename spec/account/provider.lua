-- A helper for busted, which makes the account the only provider of the store's contract. Azure
-- bills each container by the hour, so the specs share one, and it is emptied for each.
local fixtures = require("spec.support.fixtures")
local target = require("spec.account.target")

local session_store = fixtures.dictionary() -- so that a host lists all that the last one wrote

local function open()
  local host = fixtures.cosmos_host(target.connection_string, {
    client = { retry = {}, session_store = session_store },
    snapshot = { database_id = target.database, query_batch_size = 7 },
  })
  local store = fixtures.store_of(host)
  for _, stream in ipairs(assert(store:streams():all())) do
    assert(store:delete_all(stream))
  end
  return host
end

fixtures.providers = { { name = "the account", format = "cosmos-db", open = open } }
fixtures.gateway = function() end
io.stdout:setvbuf("line")
