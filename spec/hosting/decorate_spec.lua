local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local PROVIDER, READER, WRITER =
  "snapshot_storage_provider", "snapshot_storage_reader", "snapshot_storage_writer"
local CLIENT_KEY = tributary.snapshot_cosmos_defaults.cosmos_client_service_key
local PLAYER = { name = "A.B.C.V1", history = false }

local function passing_on(inner)
  return setmetatable({}, { __index = inner })
end

local function refusing(inner)
  local store = passing_on(inner)
  function store.write()
    return tributary.failure("forbidden", "by the wrapper")
  end
  store.delete = store.write
  return store
end

-- A host on memory, where `register` runs "before" or "after" the provider is added.
local function host_with(when, register, types)
  return fixtures.host(function(runtime, services)
    runtime:add_sqlite_snapshot_storage_provider(":memory:")
    for _, definition in ipairs(types or { PLAYER }) do
      runtime:add_snapshot_type(definition)
    end
    if when == "before" then
      register(services)
    else
      runtime:configure_silo(function(staged)
        register(staged.services)
      end)
    end
  end)
end

describe("services:decorate", function()
  for _, when in ipairs({ "before", "after" }) do
    it(
      "wraps the provider for the writer, typed state and erase, " .. when .. " it is added",
      function()
        local bare
        local host = host_with(when, function(services)
          services:decorate(PROVIDER, function(inner)
            bare = inner
            return refusing(inner)
          end)
        end)
        assert(host:start())
        local states = host:states(PLAYER.name)
        local key = states:stream("p"):at(0)
        assert(bare:write(key, { data = "1" }))
        expect.failure("forbidden", "wrapper", host.services:get(WRITER):write(key, { data = "2" }))
        expect.failure("forbidden", "wrapper", states:save({ entity_id = "q", state = 3 }))
        expect.failure("forbidden", "wrapper", host:erase("p"))
        assert.equal(1, states:load("p").state)
      end
    )
  end

  it("keeps the lifetime, nests in order, and is given the resolver", function()
    local services = fixtures.host(function(_, registered)
      for _, lifetime in ipairs({ "singleton", "scoped", "transient" }) do
        registered["add_" .. lifetime](registered, lifetime, function()
          return { "inner" }
        end)
        for _, layer in ipairs({ "first", "second" }) do
          registered:add_singleton(layer, layer):decorate(lifetime, function(inner, resolver)
            return { inner[1] .. " " .. resolver:get(layer) }
          end)
        end
      end
    end).services
    local one, two = services:create_scope(), services:create_scope()
    for lifetime, expected in pairs({
      singleton = { true, true },
      scoped = { true, false },
      transient = { false, false },
    }) do
      local made = one:get(lifetime)
      assert.same({ "inner first second" }, made)
      assert.same(expected, { made == one:get(lifetime), made == two:get(lifetime) })
    end
  end)

  it("closes what was made once, outermost first, and never a supplied instance", function()
    local closed = {}
    local function closing(name)
      return function()
        return {
          close = function()
            closed[#closed + 1] = name
          end,
        }
      end
    end
    local host = fixtures.host(function(_, services)
      services:add_singleton("made", closing("inner"))
      services:decorate("made", passing_on):decorate("made", closing("outer"))
      services:add_singleton("supplied", closing("supplied")()):decorate("supplied", passing_on)
    end)
    assert(host.services:get("made") and host.services:get("supplied") and host:stop())
    assert.same({ "outer", "inner" }, closed)
  end)

  it("is refused for a name that nothing has, and build can be tried again", function()
    local silo = tributary.silo_builder()
    expect.misuse("decorator", function()
      silo.services:decorate("late", {})
    end)
    silo.services:decorate("late", function(inner)
      return inner:upper()
    end)
    expect.raised("invalid_operation", "'late' is decorated", function()
      silo:build()
    end)
    silo.services:add_singleton("late", "a")
    assert.equal("A", silo:build().services:get("late"))
  end)

  it("leaves a rig's faults under the wrapper", function()
    local host = host_with("after", function(services)
      services:decorate(PROVIDER, function(inner)
        local store = passing_on(inner)
        function store.read(_, ...)
          return inner:read(...)
        end
        return store
      end)
    end)
    assert(host:start())
    tributary.rig(host):outage(true)
    expect.failure("unavailable", "outage", host:states(PLAYER.name):load("p"))
  end)

  for _, when in ipairs({ "before", "after" }) do
    it("is named when a provider that wraps the built-in one is added " .. when, function()
      expect.raised("invalid_operation", "services:decorate", function()
        host_with(when, function(services)
          services:add_singleton(PROVIDER, function(resolver)
            return refusing(resolver:get(PROVIDER))
          end)
        end).services:get(PROVIDER)
      end)
    end)
  end
end)

describe("a reader or writer of your own", function()
  local function own(resolver)
    return refusing(resolver:get(PROVIDER))
  end

  for _, name in ipairs({ READER, WRITER }) do
    it("makes build refuse where " .. name .. " would be hidden or passed by", function()
      for _, case in ipairs({
        { "before", "add_singleton", own },
        { "after", "add_singleton", own },
        { "after", "decorate", refusing },
      }) do
        local failure = expect.raised("invalid_operation", "your " .. name, function()
          host_with(case[1], function(services)
            services[case[2]](services, name, case[3])
          end)
        end)
        assert.matches("services:decorate", failure.message)
      end
    end)
  end

  it("is used in a host without types", function()
    local host = host_with("after", function(services)
      services:add_singleton(WRITER, own)
    end, {})
    expect.failure("forbidden", "wrapper", host.services:get(WRITER):write())
  end)

  it("beside a provider of your own, is refused when typed state is first used", function()
    local host = fixtures.host(function(runtime, services)
      runtime:add_snapshot_type(PLAYER)
      services:add_singleton(PROVIDER, { format = "custom" }):add_singleton(WRITER, own)
    end)
    expect.raised("invalid_operation", "your " .. WRITER, function()
      host:states(PLAYER.name)
    end)
  end)
end)

describe("options for Cosmos", function()
  local gateway = fixtures.gateway()

  local function read_only(options)
    options.read_only = true
  end

  for _, step in ipairs({ "configure", "post_configure" }) do
    it("take " .. step .. " on top of a registered table, in either order", function()
      assert(fixtures.cosmos_host(gateway.connection_string):start())
      for _, is_table_first in ipairs({ true, false }) do
        local given = { resend = false }
        local host = fixtures.host(function(runtime, services)
          if is_table_first then
            services:add_singleton("cosmos_client_options", given)
          end
          services[step](services, "cosmos_client_options", read_only)
          if not is_table_first then
            services:add_singleton("cosmos_client_options", given)
          end
          runtime:add_cosmos_snapshot_storage_provider(gateway.connection_string)
        end)
        local store = host.services:get(PROVIDER)
        expect.failure(
          "forbidden",
          "read_only",
          store:write(fixtures.stream():at(1), { data = "" })
        )
        assert.same(
          { resend = false, read_only = true },
          host.services:get("cosmos_client_options")
        )
        assert.same({ resend = false }, given)
      end
    end)
  end

  for how, source in pairs({ add_singleton = {}, configure = read_only, post_configure = read_only }) do
    it("by " .. how .. " make build refuse when the host owns the client", function()
      expect.raised("invalid_operation", "cosmos_client_options would not apply", function()
        fixtures.host(function(runtime, services)
          services:add_keyed_singleton("cosmos_client", CLIENT_KEY, error)
          services[how](services, "cosmos_client_options", source)
          runtime:add_cosmos_snapshot_storage_provider()
        end)
      end)
    end)
  end

  it("are refused at start when post_configure turns to the host's client", function()
    local host = fixtures.host(function(runtime, services)
      services:add_keyed_singleton("cosmos_client", "mine", error)
      services:configure("cosmos_client_options", read_only)
      services:post_configure("snapshot_storage_options", function(options)
        options.cosmos_client_service_key = "mine"
      end)
      runtime:add_cosmos_snapshot_storage_provider(gateway.connection_string)
    end)
    expect.raised("invalid_operation", "would not apply", function()
      host:start()
    end)
  end)

  it("from an empty section give a warning that names it", function()
    local configuration =
      tributary.configuration({ App = { SnapshotStorage = { DatabaseId = "a" } } })
    local function lines_for(source)
      local logger, lines = fixtures.logger()
      fixtures
        .cosmos_host(gateway.connection_string, { logger = logger, snapshot = source }).services
        :get("snapshot_storage_options")
      return table.concat(lines, "\n")
    end
    assert.matches(
      "^warn.*'App:SnapshotStorge' is missing or empty",
      lines_for(configuration:section("App"):section("SnapshotStorge"))
    )
    assert.equal("", lines_for(configuration:section("App:SnapshotStorage")))
    assert.equal("", lines_for({}))
  end)
end)
