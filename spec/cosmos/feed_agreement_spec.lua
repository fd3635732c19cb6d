-- The official SDK's iterator reads the gateway's feed, so the gateway does not only suit our client.
local fixtures = require("spec.support.fixtures")
local ranged = require("spec.support.ranged")
local sdk = require("spec.support.sdk")

local sequence, sorted = ranged.sequence, ranged.sorted

describe("the SDK and this library, on the gateway's feed #once", function()
  local gateway = fixtures.gateway()

  local function by_sdk(order)
    local result, numbers = sdk.feed(gateway.connection_string, "db", "items", order), {}
    for position, item in ipairs(result.items) do
      numbers[position] = item.n
    end
    return sorted(numbers), result.continuation
  end

  it("agree through empty and oversized pages, a split and a merge", function()
    local items = ranged.container(gateway, 3, ranged.numbered(60))
    gateway:configure({ empty_pages = true, scan_limit = 9, oversized_pages = 2 })
    local feed = items:changes({ from = "beginning", page_size = 2 })
    local seen, continuation = by_sdk({ from = "beginning", page_size = 2 })
    assert.same(sequence(1, 60), seen)
    assert.same(seen, sorted(ranged.drain(feed)))

    ranged.put(gateway, ranged.numbered(30))
    ranged.change(gateway, { merge = 1 })
    ranged.change(gateway, { split = 2 })
    assert.same(sequence(1, 30), (by_sdk({ continuation = continuation, page_size = 2 })))
    assert.same(sequence(1, 30), sorted(ranged.drain(feed)))
  end)

  it("agree on now, a time and one key", function()
    local list = ranged.numbered(80)
    for n, item in ipairs(list) do
      item.version = n
    end
    local items = ranged.container(gateway, 2, list)
    gateway:call("age", { database = "db", container = "items", up_to = 70, seconds = 1000 })
    for _, case in ipairs({
      { { from = "now" }, {} },
      { { from = os.time() - 500 }, sequence(71, 80) },
      { { from = "beginning", partition_key = "t5" }, { 5, 42, 79 } },
    }) do
      assert.same(case[2], (by_sdk(case[1])))
      assert.same(case[2], sorted(ranged.drain(items:changes(case[1]))))
    end
  end)
end)
