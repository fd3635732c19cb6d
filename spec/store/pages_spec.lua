local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local pages = require("spec.support.pages")
local tables = require("tributary.support.tables")

local function texts(values)
  local found = {}
  for position, value in ipairs(values) do
    found[position] = tostring(type(value) == "table" and value.key or value)
  end
  table.sort(found)
  return found
end

-- A proxy in front of the gateway makes no difference to pages.
local providers = tables.filter(fixtures.providers, function(provider)
  return not provider.name:find("behind nginx")
end)

for _, provider in ipairs(providers) do
  describe("a listing in pages on " .. provider.name .. " #drivers", function()
    local gateway = fixtures.gateway()
    local host, store

    before_each(function()
      host = provider.open(gateway)
      store = fixtures.store_of(host)
      for version = 1, 3 do -- so that a stream's snapshots are not written together
        for number = version, 5 do
          assert(store:write(fixtures.stream("é" .. number):at(version), { data = "" }))
        end
      end
      assert(store:write(fixtures.stream("é1", "other"):at(1), { data = "" }))
    end)

    after_each(function()
      host:stop()
    end)

    local OURS = { reducers_hash = "9F2C" }

    for call, count in pairs({ streams = 5, keys = 12, entries = 12 }) do
      local function list(filter, options)
        return store[call](store, filter, options)
      end

      it("gives each of its " .. call .. " once", function()
        local whole = texts(assert(list(OURS):all()))
        assert.equal(count, #whole)
        for _, size in ipairs({ 1, 5, 100 }) do
          assert.same(
            whole,
            texts(pages.drain(function(options)
              return list(OURS, options)
            end, size))
          )
        end
        assert.same({ {} }, { list({ entity_id = "nobody" }, { page_size = 2 }):page() })
      end)

      it(
        "of " .. call .. " refuses another's continuation, and a forged one cannot widen it",
        function()
          local _, continuation = assert(list(OURS, { page_size = 2 }):page())
          local options = { continuation = continuation }
          expect.failure("argument", "continuation", list({}, options):page())
          expect.failure("argument", "continuation", list(OURS, { continuation = "x" }):next())
          local other = call == "streams" and "keys" or "streams"
          expect.failure("argument", "continuation", store[other](store, OURS, options):page())

          local first = fixtures.stream("")
          local _, unfiltered = assert(list({}, { page_size = 1 }):page())
          for _, position in ipairs({
            "",
            "\255",
            tostring(first),
            tostring(first:at(0)),
            pages.position_in(unfiltered),
          }) do
            local forged = pages.forging(position, function()
              return list(OURS, { page_size = 1 }):page()
            end)
            local values, _, failure = list(OURS, { continuation = forged }):all()
            assert.equal("argument", failure and failure.code or "argument")
            assert.not_matches("other", table.concat(texts(values or {})))
          end
        end
      )
    end

    it("goes on after the stream that it stopped at is deleted", function()
      local found = pages.drain(
        function(options)
          return store:streams(OURS, options)
        end,
        2,
        function(streams)
          assert(store:delete_all(streams[#streams]))
        end
      )
      assert.equal(5, #found)
    end)

    it("binds a continuation to `since`", function()
      local _, continuation = assert(store:entries(OURS, { since = 1, page_size = 2 }):page())
      assert(store:entries(OURS, { since = 1, continuation = continuation }):page())
      expect.failure("argument", "", store:entries(OURS, { continuation = continuation }):page())
    end)

    it("of streams needs a page_size", function()
      gateway:requests()
      local failure = expect.failure("invalid_operation", "page_size", store:streams():page())
      assert.same({}, gateway:requests())
      assert.equal("not_resumable", failure.reason)
    end)
  end)
end
