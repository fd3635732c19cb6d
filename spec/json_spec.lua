local cjson = require("cjson")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local json = require("tributary").json

describe("tributary.json", function()
  it("re-encodes what it decoded, value for value", function()
    for _, text in ipairs({
      '{"a":[],"b":{},"c":[null,1,null],"d":null,"e":false}',
      "[123456789012345,638712864000000001,-9223372036854775808,18446744073709551616]",
      "[0.1,-0.0,1.2345678901234567e+300,79228162514264337593543950335,0.1234567890123456789012345678,1e999]",
      '{"a\\u0000b":"\\u0000\\n\\"\\\\é😀","a\\u0000c":""}',
      ("["):rep(128) .. ("]"):rep(128),
    }) do
      assert.equal(text, json.encode(assert(json.decode(text))))
    end
  end)

  it("sorts the members of objects too large for the stack, at any depth", function()
    local value, text = 0, "0"
    for _ = 1, 4 do
      local object, members = { a = value }, { '"a":' .. text }
      for number = 10001, 13000 do
        object["k" .. number] = { number, "é" }
        members[#members + 1] = ('"k%d":[%d,"é"]'):format(number, number)
      end
      value, text = object, "{" .. table.concat(members, ",") .. "}"
    end
    assert.is_true(text == json.encode(value))
    assert.is_true(text == json.encode(json.decode(text)))
  end)

  it("decodes escapes, and takes a byte-order mark", function()
    assert.equal("/é😀", json.decode('\239\187\191 "\\/\\u00E9\\ud83d\\ude00" '))
    assert.is_false(json.decode("false"))
  end)

  it("decodes an escape at the end of a text of any size", function()
    for size = 0, 1100 do
      local plain = ("a"):rep(size)
      assert.equal(plain .. '"\\/', json.decode('"' .. plain .. '\\"\\\\\\/"'))
    end
  end)

  it("gives a number that Lua would round as a value that prints and compares", function()
    local number = json.decode("79228162514264337593543950335")
    assert.equal("79228162514264337593543950335", tostring(number))
    assert.is_true(number == json.decode("79228162514264337593543950335"))
    assert.equal(
      fixtures.has_integers and "number" or "userdata",
      type(json.decode("638712864000000001"))
    )
  end)

  it("rounds such a number only when asked", function()
    local zeros = ("0"):rep(400)
    local text = ("[1, 0.10000000000000000001, 1e400, -1e400, 1e-400, 0.%s1, 1%se-9, 0.%s1e800]"):format(
      zeros,
      zeros,
      zeros
    )
    local nearest = { 1, 0.1, math.huge, -math.huge, 0, 0, math.huge, math.huge }
    assert.same(nearest, json.decode(text, { numbers = "nearest" }))
    for position, value in ipairs(json.decode(text:gsub(" ", ""))) do
      assert.equal(nearest[position], json.to_number(value))
    end
    assert.error_matches(function()
      json.decode("1", { numbers = "round" })
    end, "nearest")
    assert.is_false((pcall(json.to_number, "1")))
  end)

  it("takes a fresh table for an object, and keeps an emptied array an array", function()
    local item = json.decode('{"tags":["a"]}')
    table.remove(item.tags)
    item.fresh, item.marked = {}, json.array()
    assert.equal('{"fresh":{},"marked":[],"tags":[]}', json.encode(item))
  end)

  it("shares its null with lua-cjson, and takes OpenResty's array markers", function()
    assert.equal('{"a":null}', json.encode(cjson.decode('{"a":null}')))
    local marker = cjson.array_mt or {}
    cjson.array_mt = marker
    assert.equal("[]", json.encode(setmetatable({}, marker)))
    assert.equal("{}", json.encode(setmetatable({}, {})))
  end)

  it("names the path of what it cannot encode", function()
    local cycle, deep = { list = {} }, {}
    cycle.list[1] = cycle
    for _ = 1, 128 do
      deep = { deep }
    end
    for text, value in pairs({
      ["NaN or infinity, at $.a[2]"] = { a = { 1, 0 / 0 } },
      ["NaN or infinity, at $[1]"] = { -math.huge },
      ["contains itself, at $.list[1]"] = cycle,
      ["sparse: use string keys, or json.null in the gaps, at $.a"] = { a = { [1] = 1, [3] = 3 } },
      ["mixes string keys with list positions, at $.a"] = { a = { 1, b = 2 } },
      ["neither a string nor a position in a list, at $"] = { [true] = 1 },
      ["a string is not valid UTF-8, at $.name"] = { name = "\255" },
      ["a key is not valid UTF-8"] = { ["\255"] = 1 },
      ["a function has no JSON form, at $.f"] = { f = print },
      ["deeper than 128"] = deep,
    }) do
      expect.failure("argument", text, json.encode(value))
    end
  end)

  it("refuses what is not JSON", function()
    expect.failure("format", "at $.a[2]", json.decode('{"a":[1,NaN]}'))
    expect.failure("format", "deeper than 128", json.decode(("["):rep(1e6)))
    for _, text in ipairs({
      "",
      "{",
      "[1,]",
      '{"a":1,}',
      "01",
      "1.",
      "'a'",
      '"\n"',
      '"\\ud800"',
      '"\255"',
      "1 1",
      "{a:1}",
      "// a\n1",
    }) do
      expect.failure("format", "", json.decode(text))
    end
  end)

  it("is the same in a locale with a decimal comma", function()
    assert.equal("[10.5,0.1]", fixtures.in_turkish(json.encode, { 10.5, 0.1 }))
    assert.equal(10.5, fixtures.in_turkish(json.decode, "10.5"))
  end)

  it("round-trips seeded random values", function()
    local random, pieces =
      fixtures.random(3), { "a", "é", "😀", "\0", '"', "\\", "\127", "\n", "/" }
    local function text()
      return pieces[random(#pieces)]:rep(random(3) - 1) .. pieces[random(#pieces)]
    end
    local function value(depth)
      local kind = random(depth < 5 and 7 or 5)
      if kind <= 5 then
        local real = (random(2 ^ 30) / random(2 ^ 30) - 1) * 10 ^ (random(600) - 300)
        return ({ json.null, random(2) == 1, random(2 ^ 30) - 1000, real, text() })[kind]
      end
      local made = kind == 6 and json.array() or {}
      for position = 1, random(5) - 1 do
        made[kind == 6 and position or text()] = value(depth + 1)
      end
      return made
    end
    for _ = 1, 3000 do
      local original = { value(0) }
      local encoded = assert(json.encode(original))
      assert.same(original, json.decode(encoded))
      assert.equal(encoded, json.encode(json.decode(encoded)))
      assert.same(original, cjson.decode(encoded))
    end
  end)
end)
