local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local CLIENT_KEY, CONTAINER_KEY =
  "mississippi-cosmos-snapshots-client", "mississippi-cosmos-snapshots"
local DEFAULTS = {
  container_id = "snapshots",
  cosmos_client_service_key = CLIENT_KEY,
  database_id = "mississippi",
  query_batch_size = 100,
}

local function never()
  error("this must not be made")
end

describe("add_cosmos_snapshot_storage_provider", function()
  local gateway = fixtures.gateway()

  local function host_with(...)
    local arguments, count = { ... }, select("#", ...)
    return fixtures.host(function(runtime)
      runtime:add_cosmos_snapshot_storage_provider(require("pl.utils").unpack(arguments, 1, count))
    end)
  end

  local function options_of(host)
    return host.services:get("snapshot_storage_options")
  end

  local function with_options(values)
    return function()
      host_with(gateway.connection_string, function(snapshot)
        for name, value in pairs(values) do
          snapshot[name] = value
        end
      end)
    end
  end

  local sources = {
    ["no options"] = { database_id = "mississippi" },
    ["a callback"] = {
      database_id = "by-callback",
      source = function(snapshot)
        snapshot.database_id = "by-callback"
      end,
    },
    ["a plain table"] = { database_id = "by-table", source = { DatabaseId = "by-table" } },
    ["a configuration section"] = {
      database_id = "by-section",
      source = tributary.configuration({ S = { DatabaseId = "by-section" } }):section("S"),
    },
  }
  for name, case in pairs(sources) do
    it("works with " .. name .. " and a connection string, and closes that client", function()
      local host = host_with(gateway.connection_string, case.source)
      assert.same({}, gateway:requests())
      fixtures.fill(fixtures.store_of(host), fixtures.stream(), 1, 1)
      assert.equal(1, #gateway:items(case.database_id, "snapshots"))
      local client = host.services:get_keyed("cosmos_client", CLIENT_KEY)
      host:stop()
      expect.failure("invalid_operation", "closed", client:read_account())
    end)

    it("works with " .. name .. " and the host's client, and leaves that open", function()
      local client = tributary.cosmos_client(gateway.connection_string)
      local host = fixtures.host(function(runtime, services)
        services:add_keyed_singleton("cosmos_client", CLIENT_KEY, client)
        if case.source then
          runtime:add_cosmos_snapshot_storage_provider(case.source)
        else
          runtime:add_cosmos_snapshot_storage_provider()
        end
      end)
      assert.equal(0, client:stats().requests)
      fixtures.fill(fixtures.store_of(host), fixtures.stream(), 1, 1)
      assert.equal(1, #gateway:items(case.database_id, "snapshots"))
      host:stop()
      assert(client:read_account())
    end)
  end

  it("makes its own client lazily, under the final key", function()
    local host = host_with("not a connection string", { cosmos_client_service_key = "mine" })
    assert.same(
      { true, false },
      { host.services:has("cosmos_client", "mine"), host.services:has("cosmos_client", CLIENT_KEY) }
    )
    assert(options_of(host))
    expect.raised("configuration", "Name=value", function()
      host.services:get_keyed("cosmos_client", "mine")
    end)
  end)

  it("gives its own client the cosmos_client_options", function()
    local reports = 0
    assert(fixtures
      .host(function(runtime, services)
        services:configure("cosmos_client_options", function(options)
          options.on_request = function()
            reports = reports + 1
          end
        end)
        runtime:add_cosmos_snapshot_storage_provider(gateway.connection_string)
      end)
      :start())
    assert.equal(1, reports)
  end)

  it("keeps the snapshots where they are when a service key is renamed", function()
    fixtures.fill(fixtures.store_of(host_with(gateway.connection_string)), fixtures.stream(), 1, 1)
    local renamed = host_with(gateway.connection_string, { cosmos_client_service_key = "renamed" })
    assert.same({ 1 }, fixtures.store_of(renamed):versions(fixtures.stream()))
  end)

  it("has the defaults of .NET, and the keyed container", function()
    local host = host_with(gateway.connection_string)
    assert.same(DEFAULTS, options_of(host))
    assert.same(
      fixtures.merge({ cosmos_container_service_key = CONTAINER_KEY }, DEFAULTS),
      tributary.snapshot_cosmos_defaults
    )
    local container = host.services:get_keyed("cosmos_container", CONTAINER_KEY)
    assert.same({ "mississippi", "snapshots" }, { container.database_id, container.id })
  end)

  it("keeps values as they were assigned", function()
    local values = {
      container_id = " c ",
      cosmos_client_service_key = "K ",
      database_id = " Db",
      query_batch_size = -1,
    }
    assert.same(
      values,
      options_of(host_with(gateway.connection_string, function(snapshot)
        assert.equal("snapshots", snapshot.container_id)
        fixtures.merge(snapshot, values)
      end))
    )
  end)

  it("discards earlier configure calls, and honours post_configure", function()
    local host = fixtures.host(function(runtime, services)
      services:post_configure("snapshot_storage_options", function(options)
        options.database_id = options.database_id .. "-post"
      end)
      services:configure("snapshot_storage_options", never)
      runtime:add_cosmos_snapshot_storage_provider(
        gateway.connection_string,
        { database_id = "nested" }
      )
    end)
    assert(host:start())
    assert.equal("nested-post", options_of(host).database_id)
    assert.same({}, gateway:items("nested-post", "snapshots"))
  end)

  it("reports MSB401 to MSB404 together", function()
    expect.diagnostics(
      "builder_validation",
      { "MSB401", "MSB402", "MSB403", "MSB404" },
      with_options({
        container_id = "",
        cosmos_client_service_key = " \t",
        database_id = "\194\160\227\128\128",
        query_batch_size = 0,
      })
    )
    for _, size in ipairs({ -2, 1.5, 2 ^ 31 }) do
      expect.diagnostics(
        "builder_validation",
        { "MSB404" },
        with_options({ query_batch_size = size })
      )
    end
    expect.diagnostics("builder_validation", { "MSB401" }, function()
      host_with(function(snapshot)
        snapshot.container_id = nil
      end)
    end)
  end)

  it("checks the final options again, with MSB405, when they resolve and at start", function()
    local host = fixtures.host(function(runtime, services)
      services:post_configure("snapshot_storage_options", function(options)
        options.database_id = ""
      end)
      services:add_hosted_service(function()
        return { start = never }
      end)
      runtime:add_cosmos_snapshot_storage_provider()
    end)
    expect.diagnostics("options_validation", { "MSB403", "MSB405" }, function()
      options_of(host)
    end)
    assert.equal(2, #expect.failure("options_validation", CLIENT_KEY, host:start()).diagnostics)
  end)

  it("takes a client from a later step, and checks for it without making it", function()
    assert.same(
      DEFAULTS,
      options_of(fixtures.host(function(runtime)
        runtime:add_cosmos_snapshot_storage_provider():configure_silo(function(staged)
          staged.services:add_keyed_singleton("cosmos_client", CLIENT_KEY, never)
        end)
      end))
    )
  end)

  it("closes the nested builder, even if its callback raised, which is MSB406", function()
    local own, kept = {}, {}
    host_with(function(snapshot)
      kept[1] = snapshot
    end)
    expect.propagates(own, function()
      host_with(function(snapshot)
        kept[2] = snapshot
        error(own)
      end)
    end)
    for _, snapshot in ipairs(kept) do
      expect.diagnostics("builder_validation", { "MSB406" }, function()
        snapshot.database_id = "late"
      end)
    end
  end)

  it("is MSB407 at once when it is called twice, and runs its callback only as a step", function()
    local ran = false
    fixtures.host(function(runtime)
      runtime:add_cosmos_snapshot_storage_provider(function()
        ran = true
      end)
      expect.diagnostics("builder_validation", { "MSB407" }, function()
        runtime:add_cosmos_snapshot_storage_provider(gateway.connection_string)
      end)
      assert.is_false(ran)
    end)
    assert.is_true(ran)
  end)

  it("keeps argument, misuse and configuration errors apart", function()
    expect.raised("argument", "blank", function()
      host_with(" \n")
    end)
    expect.raised("configuration", "QueryBatchSize", function()
      host_with({ QueryBatchSize = "many" })
    end)
    expect.misuse("is nil", function()
      host_with(nil, {})
    end)
    expect.misuse("either a callback or a configuration", function()
      host_with(never, {})
    end)
    expect.misuse("not number", function()
      host_with(5)
    end)
    expect.misuse("unknown option 'databaseId'", with_options({ databaseId = "x" }))
    expect.misuse("query_batch_size must be a number", with_options({ query_batch_size = "5" }))
  end)

  it("exports every code", function()
    local codes = require("pl.tablex").values(tributary.diagnostics)
    table.sort(codes)
    assert.equal(
      "MSB001 MSB002 MSB003 MSB401 MSB402 MSB403 MSB404 MSB405 MSB406 MSB407",
      table.concat(codes, " ")
    )
  end)

  it(
    "really works through the operations, the repository, the retry policy and five mappers",
    function()
      local used = {}
      local function watch(name, fn)
        return function(...)
          used[name] = true
          return fn(...)
        end
      end
      local mappers = {
        "write_model_to_storage_model",
        "storage_model_to_document",
        "document_to_storage_model",
        "storage_model_to_envelope",
        "document_to_envelope",
      }
      local host = fixtures.cosmos_host(gateway.connection_string, {
        compose = function(runtime)
          runtime:configure_silo(function(staged)
            for _, name in ipairs(mappers) do
              local factory = staged.services:_find("snapshot_mapper", name).factory
              staged.services:add_keyed_singleton("snapshot_mapper", name, function(resolver)
                return watch(name, factory(resolver))
              end)
            end
          end)
        end,
      })
      for name, method in pairs({
        snapshot_container_operations = "send",
        snapshot_repository = "read",
      }) do
        host.services:get(name)[method] = watch(name, host.services:get(name)[method])
      end
      local store = fixtures.store_of(host)
      fixtures.fill(store, fixtures.stream(), 1, 1)
      assert.equal("v1", store:read(fixtures.stream():at(1)).data)
      assert.equal(7, require("pl.tablex").size(used))

      host.services:get("snapshot_retry_policy").max_retries = 1
      gateway:script({ status = 503, times = 5 })
      assert.equal(
        2,
        expect.failure("unavailable", "", store:read(fixtures.stream():at(1))).attempts
      )
    end
  )
end)
