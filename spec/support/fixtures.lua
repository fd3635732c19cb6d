-- What most specs start from.
local assert = require("luassert")
local Gateway = require("spec.support.gateway")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local fixtures = {}

fixtures.has_integers = math.type ~= nil
-- With the first, a call fails soon in an outage. With the second it lasts, as by default.
fixtures.QUICK_RETRIES = { max_retries = 8, base_delay = 0.001, max_delay = 0.004 }
fixtures.PATIENT_RETRIES = { base_delay = 0.001, max_delay = 0.004 }
fixtures.CA_FILE = os.getenv("TMPDIR") .. "/trusted.pem"

function fixtures.merge(base, changes)
  for name, value in pairs(changes or {}) do
    base[name] = value
  end
  return base
end

function fixtures.client_options(changes)
  return fixtures.merge({ retry = fixtures.QUICK_RETRIES }, changes)
end

-- Makes the snapshots up to a version older: in a gateway's "db/saves", or in the SQLite file at a path.
function fixtures.age(place, up_to, seconds)
  if type(place) == "table" then
    place:call("age", { database = "db", container = "saves", up_to = up_to, seconds = seconds })
  else
    local sql = "UPDATE snapshots SET modified_at = modified_at - %d WHERE version <= %d"
    shell.check(shell.plain(shell.command("sqlite3", place, sql:format(seconds, up_to))))
  end
end

function fixtures.unique_name()
  return "db" .. shell.folder():match("%w+$")
end

function fixtures.host(compose)
  local silo = tributary.silo_builder()
  silo:use_mississippi(function(runtime)
    compose(runtime, silo.services)
  end)
  return silo:build()
end

-- A logger that keeps its lines.
function fixtures.logger()
  local lines = {}
  return tributary.logger(function(level, message)
    lines[#lines + 1] = level .. ": " .. message
  end),
    lines
end

-- A host that is not started. `settings` has snapshot and client options, a logger and more steps.
function fixtures.cosmos_host(connection_string, settings)
  settings = settings or {}
  return fixtures.host(function(runtime, services)
    services:add_singleton("cosmos_client_options", fixtures.client_options(settings.client))
    services:add_singleton("logger", settings.logger or fixtures.logger())
    runtime:add_cosmos_snapshot_storage_provider(connection_string, settings.snapshot or {})
    if settings.compose then
      settings.compose(runtime)
    end
  end)
end

function fixtures.sqlite_host(path, compose)
  return fixtures.host(function(runtime)
    runtime:add_sqlite_snapshot_storage_provider(path)
    if compose then
      compose(runtime)
    end
  end)
end

-- Starts the host, and gives its store.
function fixtures.store_of(host)
  assert(host:start())
  return host.services:get("snapshot_storage_provider")
end

-- A container of the gateway, partitioned by /tenant, with the request log empty.
function fixtures.container(gateway, options)
  gateway:create_container("db", "items", { paths = { "/tenant" }, version = 2 })
  gateway:requests()
  local client =
    assert(tributary.cosmos_client(gateway.connection_string, fixtures.client_options(options)))
  return client:container("db", "items"), client
end

-- Each kind of built-in store. `open(gateway, compose)` gives a host over an empty one.
local function on_local_server(variable)
  return function(_, compose)
    local endpoint = assert(os.getenv(variable), "the local Cosmos server is not running")
    return fixtures.cosmos_host(Gateway.connection_string_for(endpoint), {
      snapshot = { database_id = fixtures.unique_name(), query_batch_size = 7 },
      compose = compose,
    })
  end
end

fixtures.providers = {
  {
    name = "SQLite",
    format = "sqlite",
    open = function(_, compose)
      return fixtures.sqlite_host(shell.folder() .. "/snapshots.db", compose)
    end,
  },
  {
    name = "the strict gateway",
    format = "cosmos-db",
    open = function(gateway, compose)
      return fixtures.cosmos_host(
        gateway.connection_string,
        { snapshot = { query_batch_size = 7 }, compose = compose }
      )
    end,
  },
  {
    name = "the strict gateway behind nginx",
    format = "cosmos-db",
    open = function(gateway, compose)
      return fixtures.cosmos_host(
        gateway:behind_nginx(),
        { snapshot = { query_batch_size = 7 }, compose = compose }
      )
    end,
  },
  {
    name = "the local Cosmos server",
    format = "cosmos-db",
    open = on_local_server("TRIBUTARY_SPEC_HTTPS"),
  },
}

-- One gateway for a describe block, emptied before each spec.
function fixtures.gateway(certificate)
  local busted, gateway = require("busted"), setmetatable({}, Gateway)
  busted.lazy_setup(function()
    fixtures.merge(gateway, Gateway.start(certificate))
  end)
  busted.before_each(function()
    gateway:reset()
  end)
  busted.lazy_teardown(function()
    gateway:stop()
  end)
  return gateway
end

-- An endpoint that refuses connections. Its port stays bound, so that nothing else can take it.
function fixtures.closed_endpoint()
  if not fixtures.unlistening then
    fixtures.unlistening = require("socket").tcp4()
    assert(fixtures.unlistening:bind("127.0.0.1", 0))
  end
  return "http://127.0.0.1:" .. select(2, fixtures.unlistening:getsockname())
end

function fixtures.stream(entity_id, reducers_hash)
  return assert(
    tributary.stream_key(
      "BANK.ACCOUNT",
      "BANK.ACCOUNT.STATE.V1",
      entity_id or "acc-1",
      reducers_hash or "9F2C"
    )
  )
end

-- What a load gave, without what only the store can know. A snapshot's etag is among that.
function fixtures.as_saved(loaded)
  loaded.modified_at, loaded.etag = nil, loaded.entity_id and loaded.etag
  return loaded
end

function fixtures.fill(store, stream, first, last)
  for version = first, last do
    assert(store:write(stream:at(version), { data = "v" .. version }))
  end
end

-- Calls `fn` in a locale with a decimal comma, other month names and a dotless i. While LOCPATH is
-- set glibc's newlocale leaks, so it is set only for a moment.
function fixtures.in_turkish(fn, ...)
  local uv = require("luv")
  uv.os_setenv("LOCPATH", ".build/locales")
  local found = os.setlocale("tr_TR")
  uv.os_unsetenv("LOCPATH")
  assert(found, "the locale is missing")
  local returned, result = pcall(fn, ...)
  os.setlocale("C")
  assert(returned, result)
  return result
end

-- As much of an ngx.shared dictionary as the client uses. spec/driver/nginx_spec.lua has a real
-- one.
function fixtures.dictionary()
  local entries, methods = {}, {}
  function methods.get(_, name)
    return entries[name]
  end
  function methods.set(_, name, value)
    entries[name] = value
    return true
  end
  function methods:add(name, value)
    return entries[name] == nil and self:set(name, value)
  end
  methods.delete = methods.set
  return methods
end

-- Waits, on the driver under test, until `condition` gives something, and gives that.
function fixtures.eventually(condition, seconds)
  local deadline = tributary.now() + (seconds or 30)
  while true do
    local value = condition()
    if value then
      return value
    end
    assert(tributary.now() < deadline, "it never came to be")
    tributary.sleep(0.005)
  end
end

-- The variables that set a process's clocks ahead by what `path` says, such as "+60".
function fixtures.fake_clock(path)
  local library = shell.check(shell.plain("ls /usr/lib/*/faketime/libfaketime.so.1")):match("%S+")
  return "LD_PRELOAD=" .. library, "FAKETIME_TIMESTAMP_FILE=" .. path, "FAKETIME_NO_CACHE=1"
end

function fixtures.every_byte()
  local bytes = {}
  for value = 0, 255 do
    bytes[value + 1] = string.char(value)
  end
  return table.concat(bytes)
end

fixtures.random = require("spec.support.random")

function fixtures.together(...)
  assert(tributary.all({ ... }))
end

return fixtures
