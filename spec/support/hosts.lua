-- Several hosts on one store, for each kind of store that typed state works on.
local Call = require("tributary.driver.call")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local hosts = {}

-- The least that a custom provider can be: conditions, and nothing else.
function hosts.custom_provider()
  local provider, stored, etags = { format = "custom", supports_conditions = true }, {}, 0
  function provider.read(_, key)
    return stored[tostring(key)]
  end
  function provider.write(_, key, envelope, options)
    local old = stored[tostring(key)]
    if options.if_absent and old then
      return tributary.failure("conflict", "it is there")
    elseif options.if_match and options.if_match ~= (old or {}).etag then
      return nil, "stale", { code = "precondition_failed" }
    end
    etags = etags + 1
    stored[tostring(key)] = envelope and { key = key, data = envelope.data, etag = "e" .. etags }
    return "e" .. etags
  end
  function provider.delete(_, key, options)
    if not stored[tostring(key)] then
      return 0
    end
    local etag, message, failure = provider:write(key, nil, options)
    return etag and 1, message, failure
  end
  function provider.delete_all(_, stream)
    for name, envelope in pairs(stored) do
      stored[name] = envelope.key.stream ~= stream and envelope or nil
    end
    return 0
  end
  return provider
end

function hosts.on_provider(provider, types, logger)
  local host = fixtures.host(function(runtime, services)
    services:add_singleton("snapshot_storage_provider", provider)
    services:add_singleton("logger", logger or fixtures.logger())
    for _, definition in ipairs(types) do
      runtime:add_snapshot_type(definition)
    end
  end)
  assert(host:start())
  return host
end

local function opener(store, connection_string)
  return function(types, logger)
    local options = {
      types = types,
      logger = logger,
      connection_string = connection_string,
      client = fixtures.client_options(),
    }
    return assert(tributary.open(store, options))
  end
end

-- Each gives a function that opens one more host on a new store.
hosts.STORES = {
  Cosmos = function(gateway)
    return opener("cosmos:db/saves", gateway.connection_string)
  end,
  SQLite = function()
    return opener("sqlite:" .. shell.folder() .. "/saves.db")
  end,
  ["a custom provider"] = function()
    local provider = hosts.custom_provider()
    return function(types, logger)
      return hosts.on_provider(provider, types, logger)
    end
  end,
}

-- For a describe block. `servers.open(definition)` gives the states and the host of a new server on
-- that spec's store. They are stopped afterwards.
function hosts.servers(store_name)
  local busted, servers, opened, open = require("busted"), { gateway = fixtures.gateway() }, {}, nil
  busted.before_each(function()
    open, opened = hosts.STORES[store_name](servers.gateway), {}
    servers.logger, servers.lines = fixtures.logger()
  end)
  busted.after_each(function()
    for _, host in ipairs(opened) do
      host:stop({ timeout = 2 })
    end
  end)
  function servers.open(definition, ...)
    definition = fixtures.merge({ name = "GAME.WORLD.PLAYER.V1", history = false }, definition)
    local host = open({ definition, ... }, servers.logger)
    opened[#opened + 1] = host
    return (definition.history and host.snapshots or host.states)(host, definition.name), host
  end
  function servers.payload(id)
    local store = opened[#opened].services:get("snapshot_storage_provider")
    return (store:read(
      tributary.stream_key("GAME.WORLD.PLAYER", "GAME.WORLD.PLAYER.V1", id, ""):at(0)
    ) or {}).data
  end
  function servers.header(id)
    return tributary.json.decode(require("tributary.core").frame.read(servers.payload(id)).header)
  end
  return servers
end

-- A spec that needs work in the background. In the pass for scripts it runs in a loop's task.
function hosts.attended(fn)
  return function()
    if package.loaded.ngx or package.loaded["spec.loop"] then
      return fn()
    end
    local loop = tributary.loop()
    loop:spawn(fn):wait()
  end
end

-- Calls `acquire(...)`, which must block, as a plain script would: nothing then attends the lease, so its
-- holder looks frozen on every driver.
function hosts.unattended(acquire, ...)
  local background_driver = Call.background_driver
  Call.background_driver = function() end
  return tables.finally(function()
    Call.background_driver = background_driver
  end, pcall(acquire, ...))
end

return hosts
