local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local fill = fixtures.fill

local function texts(cursor)
  local found = {}
  for value in cursor:each() do
    found[#found + 1] = tostring(value)
  end
  table.sort(found)
  return found
end

for _, provider in ipairs(fixtures.providers) do
  describe("the store contract on " .. provider.name .. " #drivers", function()
    local gateway = fixtures.gateway()
    local stream, other = fixtures.stream(), fixtures.stream("acc-10")
    local key = stream:at(42)
    local host, store

    before_each(function()
      host = provider.open(gateway)
      store = fixtures.store_of(host)
    end)

    after_each(function()
      host:stop()
    end)

    it("serves more calls than it has connections, round after round", function()
      for round = 1, 4 do
        local calls = {}
        for number = 1, 100 do
          calls[number] = function()
            local own, data = fixtures.stream("e" .. number):at(round), round .. "/" .. number
            assert.equal(assert(store:write(own, { data = data })), assert(store:read(own)).etag)
            assert.equal(data, store:read(own).data)
          end
        end
        assert(tributary.all(calls, { concurrency = 100 }))
      end
    end)

    it("reads false while if_none_match is the etag", function()
      local etag = assert(store:write(key, { data = "a" }))
      assert.same({ false }, { store:read(key, { if_none_match = etag }) })
      assert(store:write(key, { data = "b" }))
      assert.equal("b", store:read(key, { if_none_match = etag }).data)
      expect.absent(store:read(stream:at(1), { if_none_match = etag }))
    end)

    it("names its format", function()
      assert.equal(provider.format, store.format)
      assert.is_true(store.supports_conditions)
    end)

    it("reads back what it wrote, with the key's reducer hash", function()
      local etag = assert(store:write(
        key,
        tributary.envelope({
          data = "{}",
          data_content_type = "text/é",
          reducer_hash = "IGNORED",
          data_size_bytes = 17,
        })
      ))
      local envelope = assert(store:read(key))
      assert.near(os.time(), envelope.modified_at, 60)
      assert.same({
        data = "{}",
        data_content_type = "text/é",
        reducer_hash = "9F2C",
        data_size_bytes = 17,
        key = key,
        etag = etag,
        modified_at = envelope.modified_at,
      }, envelope)
    end)

    it("stores the true size once data is replaced, and otherwise the declared one", function()
      local function size_after(envelope, changes)
        assert(store:write(other:at(1), fixtures.merge(envelope, changes)))
        return store:read(other:at(1)).data_size_bytes
      end
      for _, declared in ipairs({ 2, 17 }) do
        local fields = { data = "{}", data_size_bytes = declared }
        assert(store:write(key, fields))
        assert.equal(declared, size_after(store:read(key)))
        assert.equal(declared, size_after(fixtures.merge({}, store:latest(stream))))
        assert.equal(declared, size_after(tributary.envelope(fields), { key = key }))
        assert.equal(9, size_after(store:read(key), { data = "[1,2]", data_size_bytes = 9 }))
        assert.equal(5, size_after(store:read(key), { data = "[1,2]" }))
        assert.equal(2, size_after(store:latest(stream), { data = "[]" }))
        assert.equal(5, size_after(fixtures.merge({}, store:read(key)), { data = "[1,2]" }))
        assert.equal(5, size_after(tributary.envelope(fields), { data = "[1,2]" }))
      end
    end)

    it("keeps no bytes, every byte, and 1.4 MB", function()
      for _, data in ipairs({ "", fixtures.every_byte(), fixtures.every_byte():rep(5469) }) do
        assert(store:write(key, { data = data }))
        assert.is_true(data == store:read(key).data)
        assert.equal(#data, store:latest(stream).data_size_bytes)
      end
    end)

    it("says absent with nil alone, and 0", function()
      fill(store, other, 42, 42)
      expect.absent(store:read(key))
      expect.absent(store:latest(stream))
      assert.same({}, store:versions(stream))
      assert.equal(0, store:delete(key))
      assert.equal(0, store:delete(key, { if_match = '"gone"' }))
      assert.equal(0, store:delete_all(stream))
      assert.equal(0, store:prune(stream, { 2 }))
    end)

    it("overwrites by default, under a new etag", function()
      local first = store:write(key, { data = "one" })
      assert.not_equal(first, (assert(store:write(key, { data = "two" }))))
      assert.equal("two", store:read(key).data)
    end)

    it("creates only once with if_absent", function()
      assert(store:write(key, { data = "one" }, { if_absent = true }))
      expect.failure("conflict", "exists", store:write(key, { data = "two" }, { if_absent = true }))
      assert.equal("one", store:read(key).data)
    end)

    it("writes and deletes only under the current etag", function()
      local stale = store:write(key, { data = "one" })
      local current = assert(store:write(key, { data = "two" }, { if_match = stale }))
      expect.failure(
        "precondition_failed",
        "stale",
        store:write(key, { data = "three" }, { if_match = stale })
      )
      expect.failure("precondition_failed", "stale", store:delete(key, { if_match = stale }))
      assert.equal("two", store:read(key).data)
      assert.equal(1, store:delete(key, { if_match = current }))
      expect.absent(store:read(key))
    end)

    it("never revives a deleted snapshot with if_match", function()
      local etag = store:write(key, { data = "one" })
      assert(store:write(key, { data = "two" }, { if_match = "*" }))
      assert.equal(1, store:delete(key))
      for _, guard in ipairs({ etag, "*" }) do
        expect.failure(
          "precondition_failed",
          "deleted",
          store:write(key, { data = "three" }, { if_match = guard })
        )
      end
      expect.absent(store:read(key))
    end)

    it("orders versions as numbers, across pages", function()
      local versions = {}
      for version = 0, 22 do
        versions[version + 1] = version * 5
        fill(store, stream, 110 - version * 5, 110 - version * 5)
      end
      fill(store, other, 500, 500)
      assert.same(versions, store:versions(stream))
      assert.equal("v110", store:latest(stream).data)
      assert.equal(stream:at(95), store:latest(stream, { at_most = 99 }).key)
      assert.equal(stream:at(0), store:latest(stream, { at_most = 0 }).key)
    end)

    it("finds nothing below the lowest version", function()
      fill(store, stream, 5, 5)
      expect.absent(store:latest(stream, { at_most = 4 }))
    end)

    it("prunes all but the highest and the multiples of a modulus", function()
      fill(store, stream, 0, 13)
      fill(store, other, 1, 3)
      assert.same({ 1, 2, 3, 6, 7, 9, 11 }, store:prune(stream, { 0, 4, 5 }, { dry_run = true }))
      assert.equal(7, store:prune(stream, { 0, 4, 5 }))
      assert.same({ 0, 4, 5, 8, 10, 12, 13 }, store:versions(stream))
      assert.equal(4, store:prune(stream, {}, { keep_last = 3 }))
      assert.same({ 10, 12, 13 }, store:versions(stream))
      assert.same({ 1, 2, 3 }, store:versions(other))
    end)

    it("deletes a whole stream and no other", function()
      fill(store, stream, 1, 105)
      fill(store, other, 1, 2)
      assert.equal(105, store:delete_all(stream))
      assert.same({}, store:versions(stream))
      assert.same({ 1, 2 }, store:versions(other))
    end)

    it("takes any text as an entity id", function()
      for _, entity_id in ipairs({
        "é😀",
        "",
        " a ",
        [[O'Brien "x" \ %20 /#?]],
        "line\r\nx-evil: 1",
        "nul\0nul",
      }) do
        local odd = fixtures.stream(entity_id)
        fill(store, odd, 1, 3)
        assert.equal("v2", store:read(odd:at(2)).data)
        assert.equal(odd:at(3), store:latest(odd).key)
        assert.equal(2, store:prune(odd, {}))
        assert.same({ odd }, store:streams({ entity_id = entity_id }):all())
      end
    end)

    it("keeps apart two streams that share their first 101 bytes", function()
      local first, second =
        fixtures.stream(("x"):rep(120) .. "1"), fixtures.stream(("x"):rep(120) .. "2")
      assert(store:write(first:at(1), { data = "first" }))
      assert(store:write(second:at(1), { data = "second" }))
      assert.equal(1, store:delete(second:at(1)))
      assert.equal("first", store:read(first:at(1)).data)
    end)

    if fixtures.has_integers then
      it("never rounds a version", function()
        local low, high = 9007199254740992, 9007199254740993
        for _, version in ipairs({ high, 1, math.maxinteger, low }) do
          fill(store, stream, version, version)
        end
        assert.same({ 1, low, high, math.maxinteger }, store:versions(stream))
        assert.equal("v9223372036854775807", store:latest(stream).data)
        assert.equal("v9007199254740993", store:latest(stream, { at_most = high }).data)
        assert.equal("v9007199254740992", store:latest(stream, { at_most = low }).data)
        assert.equal("v1", store:latest(stream, { at_most = low - 1 }).data)
      end)
    end

    it("lists streams and keys by any part, each once", function()
      local rehashed, foreign =
        fixtures.stream("acc-1", "OLD"), tributary.stream_key("BANK", "X", "acc-1", "OLD")
      for _, each in ipairs({ stream, other, rehashed, foreign }) do
        fill(store, each, 1, 9)
      end
      assert.equal(4, #store:streams():all())
      assert.equal(36, #store:keys():all())
      assert.same(
        { tostring(rehashed), tostring(foreign) },
        texts(store:streams({ reducers_hash = "OLD" }))
      )
      assert.same({ foreign }, store:streams({ brook_name = "BANK" }):all())
      assert.same(
        { tostring(stream), tostring(rehashed) },
        texts(store:streams({
          brook_name = "BANK.ACCOUNT",
          snapshot_storage_name = "BANK.ACCOUNT.STATE.V1",
          entity_id = "acc-1",
        }))
      )
      assert.same({}, store:streams({ entity_id = "acc" }):all())
      expect.failure("argument", "'|'", store:streams({ entity_id = "a|b" }):next())
    end)

    it("refuses bad content, and keeps what it had", function()
      assert(store:write(key, { data = "kept" }))
      expect.failure("too_large", "2 MB", store:write(key, { data = ("x"):rep(1573000) }))
      expect.failure(
        "argument",
        "UTF-8",
        store:write(key, { data = "", data_content_type = "\255" })
      )
      expect.failure(
        "argument",
        "data_size_bytes",
        store:write(key, { data = "", data_size_bytes = -1 })
      )
      for _, etag in ipairs({ "", '"1"\r\nx-evil: 1' }) do
        expect.failure("argument", "if_match", store:write(key, { data = "" }, { if_match = etag }))
        expect.failure("argument", "if_match", store:delete(key, { if_match = etag }))
      end
      expect.failure("argument", "keep_last", store:prune(stream, {}, { keep_last = 0 }))
      expect.failure("argument", "modulus", store:prune(stream, { 1.5 }))
      expect.failure("argument", "version", store:latest(stream, { at_most = -1 }))
      assert.equal("kept", store:read(key).data)
    end)

    it("raises on misuse, at the caller's line", function()
      expect.misuse("key must be a tributary.snapshot_key", function()
        store:read(stream)
      end)
      expect.misuse("unknown option 'ifmatch'", function()
        store:write(key, { data = "" }, { ifmatch = "x" })
      end)
      expect.misuse("exclude each other", function()
        store:write(key, { data = "" }, { if_match = "x", if_absent = true })
      end)
      expect.misuse("data must be a string", function()
        store:write(key, { data = 5 })
      end)
      expect.misuse("moduli must be a table", function()
        store:prune(stream)
      end)
      expect.misuse("moduli[1] must be a number", function()
        store:prune(stream, { keep_last = 2 })
      end)
      expect.misuse("timeout must be", function()
        store:read(key, { timeout = 0 / 0 })
      end)
    end)

    it("does nothing for a call that is already cancelled", function()
      local cancel = tributary.cancellation()
      cancel:cancel()
      expect.failure("cancelled", "", store:write(key, { data = "" }, { cancel = cancel }))
      expect.absent(store:read(key))
    end)

    it("is closed by a stop, and has its snapshots after a new start", function()
      fill(store, stream, 42, 42)
      host:stop()
      expect.failure("invalid_operation", "closed", store:read(key))
      assert.equal("v42", fixtures.store_of(host):read(key).data)
    end)
  end)
end
