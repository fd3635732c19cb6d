local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local PROVIDER, READER, WRITER =
  "snapshot_storage_provider", "snapshot_storage_reader", "snapshot_storage_writer"
local CONNECTION_STRING = "AccountEndpoint=https://account.example/;AccountKey=AAAA"

local function custom()
  return { format = "custom" }
end

describe("use_mississippi", function()
  it("runs its steps in order when its callback has returned", function()
    local trail = {}
    local host = fixtures.host(function(runtime)
      for _, name in ipairs({ "first", "second" }) do
        runtime:configure_silo(function(staged)
          trail[#trail + 1] = name
          staged.services:add_singleton("name", name)
        end)
      end
      trail[#trail + 1] = "callback"
    end)
    assert.same(
      { { "callback", "first", "second" }, "second" },
      { trail, host.services:get("name") }
    )
  end)

  it("leaves the services untouched when it fails, and can be tried again", function()
    local silo, own, failed = tributary.silo_builder(), {}, nil
    silo.services:add_singleton("before", 1)
    expect.propagates(own, function()
      silo:use_mississippi(function(runtime)
        failed = runtime
        silo.services:add_singleton("beside", 2)
        runtime:add_cosmos_snapshot_storage_provider(CONNECTION_STRING):configure_silo(function()
          error(own)
        end)
      end)
    end)
    expect.diagnostics("builder_validation", { "MSB003" }, function()
      failed:configure_silo(print)
    end)
    local services = silo:use_mississippi(function() end):build().services
    assert.same(
      { true, false, false },
      { services:has("before"), services:has("beside"), services:has(PROVIDER) }
    )
  end)

  it("is MSB001 a second time, and its builder is MSB002 afterwards", function()
    local silo, attached, kept = tributary.silo_builder(), nil, nil
    silo:use_mississippi(function(runtime)
      attached = runtime:configure_silo(function(staged)
        kept = staged
      end)
    end)
    expect.diagnostics("builder_validation", { "MSB001" }, function()
      silo:use_mississippi(print)
    end)
    for _, method in ipairs({
      "configure_silo",
      "add_cosmos_snapshot_storage_provider",
      "add_sqlite_snapshot_storage_provider",
      "add_snapshot_type",
    }) do
      expect.diagnostics("builder_validation", { "MSB002" }, function()
        attached[method](attached)
      end)
    end
    expect.raised("invalid_operation", "has ended", function()
      kept.services:add_singleton("late", 1)
    end)
  end)

  it("refuses a registration that would be lost", function()
    expect.raised("invalid_operation", "staged.services", function()
      fixtures.host(function(runtime, services)
        runtime:configure_silo(function()
          services:add_singleton("lost", 1)
        end)
      end)
    end)
    local silo = tributary.silo_builder()
    silo:build()
    expect.raised("invalid_operation", "already built", function()
      silo.services:add_singleton("late", 1)
    end)
  end)
end)

describe("the provider's reader and writer", function()
  local function services_with(register)
    return fixtures.host(function(runtime, services)
      register(services, runtime)
      runtime:add_cosmos_snapshot_storage_provider(CONNECTION_STRING)
    end).services
  end

  it("are the one built-in provider by default, whatever keyed ones there are", function()
    local services = services_with(function(registered)
      registered:add_keyed_scoped(PROVIDER, "other", custom)
    end)
    local provider = services:get(PROVIDER)
    assert.equal("cosmos-db", provider.format)
    assert.is_true(
      provider == services:get(READER) and provider == services:create_scope():get(WRITER)
    )
    assert.equal("custom", services:create_scope():get_keyed(PROVIDER, "other").format)
  end)

  it("are a singleton that was registered earlier, directly or in a step", function()
    local services = services_with(function(registered, runtime)
      registered:add_transient(PROVIDER, error)
      runtime:configure_silo(function(staged)
        staged.services:add_singleton(PROVIDER, custom)
      end)
    end)
    assert.equal("custom", services:get(READER).format)
    assert.equal(services:get(READER), services:get(WRITER))
  end)

  it("are one instance in each scope for a scoped provider", function()
    local services = services_with(function(registered)
      registered:add_scoped(PROVIDER, custom)
    end)
    local scope = services:create_scope()
    assert.is_true(
      scope:get(PROVIDER) == scope:get(READER) and scope:get(READER) == scope:get(WRITER)
    )
    assert.not_equal(scope:get(READER), services:create_scope():get(READER))
    expect.raised("invalid_operation", "'snapshot_storage_reader' is scoped", function()
      services:get(READER)
    end)
  end)

  it("are new each time for a transient provider", function()
    local services = services_with(function(registered)
      registered:add_transient(PROVIDER, custom)
    end)
    assert.not_equal(services:get(READER), services:get(READER))
    assert.not_equal(services:get(WRITER), services:get(WRITER))
  end)

  it("make build refuse a provider that is replaced afterwards", function()
    expect.raised("invalid_operation", "was replaced after", function()
      fixtures.host(function(runtime)
        runtime
          :add_cosmos_snapshot_storage_provider(CONNECTION_STRING)
          :configure_silo(function(staged)
            staged.services:add_singleton(PROVIDER, custom)
          end)
      end)
    end)
  end)
end)
