local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local trail

local function host_of(register)
  return fixtures.host(function(_, services)
    register(services)
  end)
end

local function closable(name)
  return function()
    return {
      close = function()
        trail[#trail + 1] = "close " .. name
      end,
    }
  end
end

local function hosted(name, start)
  return function()
    return {
      start = function(_, options)
        trail[#trail + 1] = "start " .. name
        return (start or type)(options)
      end,
      stop = function()
        trail[#trail + 1] = "stop " .. name
      end,
    }
  end
end

describe("services", function()
  before_each(function()
    trail = {}
  end)

  it("resolve to the last registration, keyed ones apart", function()
    local services = host_of(function(registered)
      registered:add_singleton("a", 1):add_singleton("a", false):try_add_singleton("a", 3)
      registered:add_keyed_singleton("a", "k", 4):add_keyed_transient("b", "k", function(resolver)
        return resolver:get_keyed("a", "k") + 1
      end)
    end).services
    assert.same(
      { false, 4, 5 },
      { services:get("a"), services:get_keyed("a", "k"), services:get_keyed("b", "k") }
    )
    assert.same({ false, true }, { services:has("b"), services:has("b", "k") })
  end)

  it("raise when missing, circular, empty-handed, or scoped under a singleton", function()
    local function needs(name)
      return function(resolver)
        return resolver:get(name)
      end
    end
    local scope = host_of(function(registered)
      registered:add_singleton("a", needs("b")):add_transient("b", needs("a"))
      registered:add_singleton("captor", needs("scoped")):add_scoped("scoped", os.time)
      registered:add_singleton("empty", function() end)
    end).services:create_scope()
    for name, text in pairs({
      missing = "no service is registered as 'missing'",
      a = "a -> b -> a",
      captor = "is scoped",
      empty = "returned nothing",
    }) do
      expect.raised("invalid_operation", text, function()
        scope:get(name)
      end)
    end
    expect.misuse("factory must be a function", function()
      tributary.silo_builder().services:add_scoped("a", {})
    end)
  end)

  it("are one singleton even when two tasks wait in its factory", function()
    local services, got =
      host_of(function(registered)
        registered:add_singleton("slow", function()
          tributary.sleep(0.01)
          return {}
        end)
      end).services, {}
    local function get()
      local instance = services:get("slow")
      got[#got + 1] = instance
    end
    fixtures.together(get, get)
    assert.equal(got[1], got[2])
  end)

  it("include options, configured and then post-configured", function()
    local function append(text)
      return function(options)
        options.text = (options.text or "") .. text
      end
    end
    assert.same(
      { text = "abc" },
      host_of(function(registered)
        registered
          :post_configure("mine", append("c"))
          :configure("mine", append("a"))
          :configure("mine", append("b"))
      end).services:get("mine")
    )
  end)

  it(
    "are closed once, newest first, by whoever made them, and never if they were supplied",
    function()
      local host = host_of(function(registered)
        registered
          :add_singleton("supplied", closable("supplied")())
          :add_singleton("single", closable("single"))
        registered
          :add_scoped("scoped", closable("scoped"))
          :add_transient("transient", closable("transient"))
        for _, name in ipairs({ "supplied", "single", "scoped" }) do
          registered:add_scoped("alias of " .. name, function(resolver)
            return resolver:get(name)
          end)
        end
      end)
      local scope = host.services:create_scope()
      for _, name in ipairs({
        "alias of supplied",
        "alias of single",
        "alias of scoped",
        "transient",
      }) do
        scope:get(name)
      end
      scope:close()
      scope:close()
      assert.same({ "close transient", "close scoped" }, trail)
      expect.raised("invalid_operation", "closed", function()
        scope:get("single")
      end)
      host:stop()
      assert.same({ "close transient", "close scoped", "close single" }, trail)
    end
  )

  describe("that are hosted", function()
    local function three(second_start)
      return host_of(function(registered)
        registered
          :add_hosted_service(hosted("a"))
          :add_hosted_service(hosted("b", second_start))
          :add_hosted_service(hosted("c"))
      end)
    end

    it("start in order, once, and stop in reverse", function()
      local host = three()
      assert(host:start())
      assert(host:start())
      host:stop()
      assert.equal("start a,start b,start c,stop c,stop b,stop a", table.concat(trail, ","))
    end)

    it("are stopped, if they had started, by a start that fails or raises", function()
      expect.failure(
        "invalid_operation",
        "no port",
        three(function()
          return nil, "no port"
        end):start()
      )
      local own = {}
      expect.propagates(own, function()
        three(function()
          error(own)
        end):start()
      end)
      assert.equal(("start a,start b,stop a,"):rep(2), table.concat(trail, ",") .. ",")
    end)

    it("are stopped by a start that is cancelled", function()
      local cancel = tributary.cancellation()
      expect.failure(
        "cancelled",
        "",
        three(function(options)
          options.cancel:cancel()
        end):start({ cancel = cancel })
      )
      assert.equal("start a,start b,stop b,stop a", table.concat(trail, ","))
    end)
  end)
end)
