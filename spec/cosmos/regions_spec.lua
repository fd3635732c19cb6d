local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("with two regions, a client #drivers", function()
  local west, east = fixtures.gateway(), fixtures.gateway()

  local function locate(writer, east_endpoint)
    local regions = {
      [west] = { name = "West US", databaseAccountEndpoint = west.https .. "/" },
      [east] = { name = "East US", databaseAccountEndpoint = east_endpoint or east.https },
    }
    for gateway in pairs(regions) do
      gateway:configure({
        locations = {
          writableLocations = { regions[writer] },
          readableLocations = { regions[west], regions[east] },
        },
      })
    end
  end

  local function open(preferred_regions)
    fixtures.container(east)
    local items = fixtures.container(west, { preferred_regions = preferred_regions })
    west:put("db", "items", { id = "a", tenant = "t", region = "west" })
    east:put("db", "items", { id = "a", tenant = "t", region = "east" })
    return items
  end

  local function write(items)
    assert(items:upsert_item({ id = "b", tenant = "t" }, "t"))
    return { west = #west:requests("POST"), east = #east:requests("POST") }
  end

  before_each(function()
    locate(west)
  end)

  it("stays on the given endpoint without preferred_regions", function()
    locate(east)
    local items = open()
    assert.equal("west", items:read_item("a", "t").region)
    assert.equal(1, #west:requests())
    assert.same({ west = 1, east = 0 }, write(items))
  end)

  it("reads from the nearest that the account has, and writes to the write region", function()
    local items = open({ "Mars Central", "eastus", "West US" })
    assert.equal("east", items:read_item("a", "t").region)
    assert.same({ west = 1, east = 0 }, write(items))
  end)

  it("reads elsewhere while the nearest fails, is gone or is silent", function()
    for _, rule in ipairs({
      { status = 503 },
      { status = 403, headers = { ["x-ms-substatus"] = 1008 } },
      { delay = 5 },
    }) do
      local items = open({ "East US", "West US" })
      east:script(rule)
      assert.equal("west", assert(items:read_item("a", "t", { timeout = 1.5 })).region)
      assert.equal("west", items:read_item("a", "t").region)
      assert.equal(1, #east:requests())
    end
    locate(west, (fixtures.closed_endpoint():gsub("^http", "https")))
    assert.equal("west", open({ "East US" }):read_item("a", "t").region)
  end)

  it("asks the write region when the nearest lags", function()
    local items = open({ "East US" })
    east:script({ status = 404, headers = { ["x-ms-substatus"] = 1002 } })
    assert.equal("west", items:read_item("a", "t").region)
    assert.equal("east", items:read_item("a", "t").region)
  end)

  it("follows the write region when it moves", function()
    local items = open({ "West US" })
    assert.same({ west = 1, east = 0 }, write(items))
    locate(east)
    west:script({ method = "POST", status = 403, headers = { ["x-ms-substatus"] = 3 } })
    assert.same({ west = 1, east = 1 }, write(items))
    assert.same({ west = 0, east = 1 }, write(items))
  end)

  it("follows it with default options too, and reads the account once for a crowd", function()
    local items, writes = open(), {}
    assert.same({ west = 1, east = 0 }, write(items))
    locate(east)
    west:configure({ read_region = true })
    for number = 1, 20 do
      writes[number] = function()
        return items:upsert_item({ id = tostring(number), tenant = "t" }, "t")
      end
    end
    assert(tributary.all(writes))
    assert.equal(20, #east:requests("POST"))
    assert.is_true(#west:requests("GET") <= 5)
    assert(items:read_item("a", "t"))
    assert.equal(1, #west:requests("GET"))
  end)

  it("finds the new write region even when the given endpoint is down", function()
    local items = open({ "West US" })
    write(items)
    locate(east)
    west:script({ drop = "before", times = 100 })
    assert.equal(1, write(items).east)
  end)
end)
