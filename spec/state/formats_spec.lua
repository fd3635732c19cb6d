-- Stored data that every later release must open.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local function to_coins(player)
  return { coins = player.gold, ratio = player.ratio, items = player.items }
end

describe("a SQLite file written by the release 8cb0ea4", function()
  it("opens whole, and its bare payloads load into framed types", function()
    local host = assert(
      tributary.open("sqlite:" .. shell.file(shell.read("spec/fixtures/release-8cb0ea4.db")), {
        create = false,
        types = {
          {
            name = "GAME.WORLD.PLAYER.V1",
            brook_name = "GAME.WORLD",
            history = false,
            leases = true,
            migrations = { to_coins },
          },
          { name = "BANK.ACCOUNT.STATE.V1", brook_name = "BANK.ACCOUNT", reducers_hash = "9F2C" },
        },
      })
    )
    local store = host.services:get("snapshot_storage_provider")
    assert.equal(5, #store:keys():all())
    for version = 10, 30, 10 do
      assert.same(
        { state = { Balance = version / 10 }, version = version },
        fixtures.as_saved(
          host:snapshots("BANK.ACCOUNT.STATE.V1"):load("acc-1", { at_most = version })
        )
      )
    end
    local raw = store:latest(tributary.stream_key("B", "N", "E", "H"))
    assert.same(
      { "\193TRB" .. fixtures.every_byte(), "a/b", 9 },
      { raw.data, raw.data_content_type, raw.data_size_bytes }
    )
    local lease = assert(host:states("GAME.WORLD.PLAYER.V1"):acquire("zoë"))
    assert.equal('{"coins":125,"items":[],"ratio":0.1}', tributary.json.encode(lease.state))
    assert(host:stop())
  end)
end)

describe("a frame", function()
  local HEADER = '{"life":"AAAA","mail":[{"body":"{\\"gold\\":5}","id":"m1"}],"operations":["order-1"],'
    .. '"received":["gift-1"],"schema":2,"write_ids":["w1","w2"],"writes":2}'
  local VERSION_1 = "\193TRB\1"
    .. "\1\0\0\0\151"
    .. HEADER
    .. "\1\0\0\0\11"
    .. '{"coins":7}'
    .. "\0\0\0\0\0"
  local players, store

  before_each(function()
    local host = tributary.open("sqlite::memory:", {
      types = { { name = "A.B.C.V1", history = false, leases = true, migrations = { error } } },
    })
    players, store = host:states("A.B.C.V1"), host.services:get("snapshot_storage_provider")
  end)

  local function put(data)
    assert(
      store:write(
        players:stream("p"):at(0),
        { data = data, data_content_type = "application/vnd.tributary.frame" }
      )
    )
  end

  it("of version 1 opens whole, and is what this release writes", function()
    put(VERSION_1)
    assert(players:send("p", "again", { operation_id = "gift-1" }))
    local lease = assert(players:acquire("p", {
      on_message = function(held, message)
        held.state.coins = held.state.coins + message.gold
      end,
    }))
    assert(lease:once("order-1", error) and lease:save() and lease:release())
    assert.matches(
      '^\193TRB\1\1%z%z..{"life":"AAAA".*}\1%z%z%z\12{"coins":12}%z%z%z%z%z$',
      store:latest(players:stream("p")).data
    )
  end)

  it("is corrupt wherever it is cut, or where its header is not one", function()
    for size = 0, #VERSION_1 - 1 do
      put(VERSION_1:sub(1, size))
      expect.failure("corrupt", "", players:load("p"))
    end
    put((VERSION_1:gsub('"writes":2', '"writes":0')))
    expect.failure("corrupt", "header", players:acquire("p"))
    assert.equal(1, players:delete("p"))
  end)

  it("of a later version, or encoding, asks for an upgrade", function()
    for _, later in ipairs({ (VERSION_1:gsub("TRB\1", "TRB\2")), (VERSION_1:gsub("}\1", "}\9")) }) do
      put(later)
      assert.equal(
        "newer_format",
        expect.failure("invalid_operation", "upgrade", players:load("p")).reason
      )
    end
  end)

  it("is not JSON, so that the earlier release finds it corrupt", function()
    expect.failure("format", "", tributary.json.decode(VERSION_1))
  end)
end)
