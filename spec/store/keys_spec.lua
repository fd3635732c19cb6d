local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("keys", function()
  local stream = tributary.stream_key("brook", "name", "entity", "hash")

  it("have the text forms of .NET", function()
    assert.equal("brook|name|entity|hash", tostring(stream))
    assert.equal("brook|entity|42|name|hash", tostring(tributary.snapshot_key(stream, 42)))
    assert.equal("| a ||", tostring(tributary.stream_key("", " a ", "", "")))
  end)

  it("show their parts, compare by value and cannot be changed", function()
    local key = stream:at(42.0)
    assert.same(
      { "brook", "name", "entity", "hash" },
      { stream.brook_name, stream.snapshot_storage_name, stream.entity_id, stream.reducers_hash }
    )
    assert.equal("42", tostring(key.version))
    assert.is_true(key.stream == stream and key == stream:at(42))
    assert.is_false(key == stream:at(43) or stream == stream:at(0) or stream == fixtures.stream())
    expect.misuse("immutable", function()
      key.version = 1
    end)
  end)

  it("refuse a separator, invalid UTF-8, and more than 4192 UTF-16 units", function()
    expect.failure("argument", "entity_id contains '|'", tributary.stream_key("b", "n", "a|b", "h"))
    for _, broken in ipairs({ "\255", "\192\128", "\237\160\128", "\244\144\128\128", "é\195" }) do
      expect.failure(
        "argument",
        "brook_name is not valid UTF-8",
        tributary.stream_key(broken, "", "", "")
      )
    end
    assert(tributary.stream_key(("€"):rep(4189), "", "", ""))
    expect.failure("argument", "4192", tributary.stream_key(("€"):rep(4190), "", "", ""))
    expect.failure("argument", "4192", tributary.stream_key(("😀"):rep(2095), "", "", ""))
  end)

  it("never round a version", function()
    for _, version in ipairs({ -1, 1.5, 2 ^ 53, 0 / 0, math.huge }) do
      expect.failure("argument", "a version is", stream:at(version))
    end
    assert.equal("brook|entity|9007199254740991|name|hash", tostring(stream:at(2 ^ 53 - 1)))
    local huge = "b|e|9007199254740993|n|h"
    if fixtures.has_integers then
      assert.equal(huge, tostring(tributary.parse_snapshot_key(huge)))
    else
      expect.failure("too_large", "Lua 5.4", tributary.parse_snapshot_key(huge))
    end
  end)

  it("raise on a wrong type", function()
    expect.misuse("string expected", function()
      tributary.stream_key("b", "n", 7, "h")
    end)
    expect.misuse("number expected", function()
      stream:at("42")
    end)
  end)

  it("say why a text does not parse", function()
    expect.failure("format", "four parts", tributary.parse_stream_key("a|b|c"))
    expect.failure("format", "four parts", tributary.parse_stream_key("a|b|c|d|"))
    expect.failure("format", "five parts", tributary.parse_snapshot_key("a|b|c|d"))
    for _, version in ipairs({ "", "-1", "1.0", "x", "9223372036854775808" }) do
      expect.failure("format", "version", tributary.parse_snapshot_key("a|b|" .. version .. "|c|d"))
    end
  end)

  it("round-trip through their text, for seeded random parts", function()
    local random, pieces =
      fixtures.random(1), { "a", "Z", " ", "é", "😀", "\0", "\n", '"', "\\", "/" }
    local function part()
      local text = ""
      for _ = 2, random(6) do
        text = text .. pieces[random(#pieces)]
      end
      return text
    end
    for _ = 1, 2000 do
      local entity_id, version = part(), random(2 ^ 31 - 2) * random(2 ^ 21)
      local key = tributary.stream_key(part(), part(), entity_id, part()):at(version)
      local parsed = tributary.parse_snapshot_key(tostring(key))
      assert.is_true(
        parsed == key and tributary.parse_stream_key(tostring(key.stream)) == key.stream
      )
      assert.same({ entity_id, version }, { parsed.stream.entity_id, parsed.version })
    end
  end)
end)

describe("names", function()
  it("of storage are APP.MODULE.NAME.Vn", function()
    assert.equal("SPRING.BANKING.STATE2.V1", tributary.storage_name("SPRING", "BANKING", "STATE2"))
    assert.equal("A.B.C.V12", tributary.storage_name("A", "B", "C", 12))
    for _, part in ipairs({ "", "lower", "A.B", "É" }) do
      expect.failure("argument", "upper-case", tributary.storage_name("A", part, "C"))
    end
    expect.failure("argument", "version", tributary.storage_name("A", "B", "C", 0))
    expect.failure("argument", "version", tributary.storage_name("A", "B", "C", 1.5))
  end)

  it("of reducers hash in ordinal UTF-16 order", function()
    local shell = require("spec.support.shell")
    local function sha256(text)
      return shell.check(shell.plain("sha256sum " .. shell.file(text))):sub(1, 64):upper()
    end
    assert.equal(
      sha256("B|a|😀|\239\191\189"),
      tributary.reducers_hash({ "\239\191\189", "a", "😀", "B" })
    )
    assert.equal(sha256(""), tributary.reducers_hash({}))
  end)
end)

describe("envelopes and contracts", function()
  it("fill in an envelope's defaults", function()
    assert.same(
      { data = "abc", data_content_type = "", reducer_hash = "", data_size_bytes = 3 },
      tributary.envelope({ data = "abc" })
    )
    expect.misuse("unknown option 'content_type'", function()
      tributary.envelope({ data = "", content_type = "" })
    end)
  end)

  it("list each Orleans alias, and its members by id", function()
    local namespace = "Mississippi.Tributary.Abstractions."
    assert.same({
      stream_key = {
        alias = namespace .. "SnapshotStreamKey",
        members = { [0] = "brook_name", "snapshot_storage_name", "entity_id", "reducers_hash" },
      },
      snapshot_key = { alias = namespace .. "SnapshotKey", members = { [0] = "stream", "version" } },
      envelope = {
        alias = namespace .. "SnapshotEnvelope",
        members = { [0] = "data", "data_content_type", "reducer_hash", "data_size_bytes" },
      },
    }, tributary.contracts)
  end)
end)
