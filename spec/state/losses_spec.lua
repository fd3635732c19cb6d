-- Things that could be lost without a word.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local TYPE = { name = "A.B.C.V1", history = false }

describe("a state", function()
  local states

  before_each(function()
    states = tributary.open("sqlite::memory:", { types = { TYPE } }):states(TYPE.name)
  end)

  local function save(state)
    local saved, message, failure = states:update("p", function()
      return state
    end)
    return saved and states:load("p").state, message, failure
  end

  local function read_only(hidden)
    return setmetatable({}, {
      __index = function(_, key)
        return type(hidden[key]) == "table" and read_only(hidden[key]) or hidden[key]
      end,
      __pairs = function(proxy)
        return function(_, key)
          key = next(hidden, key)
          return key, key and proxy[key]
        end
      end,
    })
  end

  it("is saved as its proxies show it", function()
    local list = setmetatable({}, {
      __index = { "a", "b" },
      __len = function()
        return 2
      end,
    })
    local partly = setmetatable({ own = 1 }, {
      __pairs = function()
        return pairs({ own = 1, more = 2 })
      end,
    })
    assert.same({
      bag = { gold = 5, slots = { 1, 2 } },
      list = { "a", "b" },
      partly = { own = 1, more = 2 },
      none = {},
    }, (save({
      bag = read_only({ gold = 5, slots = { 1, 2 } }),
      list = list,
      partly = partly,
      none = tributary.json.array(),
    })))
    assert.equal(
      '[{"a":1},[]]',
      tributary.json.encode({ read_only({ a = 1 }), tributary.json.array() })
    )
  end)

  it("is refused, by its path, where a proxy cannot list what it shows", function()
    for _, metatable in ipairs({
      { __index = { gold = 5 } },
      { __index = rawget, __newindex = print },
      {
        __index = { gold = 5 },
        __len = function()
          return 1
        end,
      },
    }) do
      expect.failure("argument", "at $.bags[1]", save({ bags = { setmetatable({}, metatable) } }))
    end
  end)

  it("is saved although it has methods, and a length of its own", function()
    local Bag = {
      CAPACITY = 20,
      __len = function()
        return 3
      end,
      open = print,
    }
    Bag.__index = Bag
    assert.same(
      { full = { gold = 5 }, empty = {} },
      (
        save({ full = setmetatable({ gold = 5 }, Bag), empty = setmetatable({}, { __index = Bag }) })
      )
    )
  end)

  it("is too large as soon as its JSON is, however few tables it has", function()
    local doubling, endless = {}, {}
    for _ = 1, 40 do
      doubling = { doubling, doubling }
    end
    endless.self = endless
    expect.failure("too_large", "1572864", save(doubling))
    expect.failure("too_large", "", save(read_only(doubling)))
    expect.failure("argument", "nested deeper", save(read_only(endless)))
    expect.misuse("million", function()
      tributary.configuration(doubling)
    end)
  end)
end)

describe("a failure of a user's", function()
  it("provider keeps its code and its words", function()
    local provider = hosts.custom_provider()
    local states = hosts.on_provider(provider, { TYPE }):states(TYPE.name)
    for code, fail in pairs({
      outcome_unknown = function()
        return tributary.failure("outcome_unknown", "redis hung up")
      end,
      conflict = function()
        return nil, "redis hung up", { code = "conflict" }
      end,
      throttled = function()
        return nil, { code = "throttled", message = "redis hung up" }
      end,
      unavailable = function()
        return nil, "redis hung up"
      end,
    }) do
      provider.write = fail
      local failure = expect.failure(code, "", states:save({ entity_id = "p", state = 1 }))
      assert.equal(code .. ": redis hung up", failure.message)
    end
    expect.misuse("unknown code", function()
      tributary.failure("oops", "")
    end)
  end)

  it("serializer, migration or update function does too", function()
    local function fail()
      return tributary.failure("throttled", "the key vault is busy")
    end
    local provider = hosts.custom_provider()
    local function states(options)
      return hosts.on_provider(provider, { fixtures.merge(options, TYPE) }):states(TYPE.name)
    end
    assert(states({}):update("p", tostring))
    local sealed = states({ serializer = { encode = fail, decode = fail } })
    expect.failure("throttled", "vault is busy", sealed:load("p"))
    expect.failure("throttled", "vault is busy", sealed:save({ entity_id = "q", state = 1 }))
    expect.failure("throttled", "vault is busy", states({ migrations = { fail } }):load("p"))
    expect.failure("throttled", "vault is busy", states({}):update("p", fail))
  end)
end)
