-- Containers that are deleted, made again, split and merged under a running client.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.PLAYER.V1", brook_name = "GAME.WORLD", history = false }

describe("a running client #drivers", function()
  local gateway = fixtures.gateway()

  local function metadata_reads()
    local count = 0
    for _, request in ipairs(gateway:requests("GET")) do
      count = count + (request.path:find("/docs") and 0 or 1)
    end
    return count
  end

  local function open_players()
    local host = fixtures.cosmos_host(gateway.connection_string, {
      compose = function(runtime)
        runtime:add_snapshot_type(PLAYER)
      end,
    })
    assert(host:start())
    local players = host:states(PLAYER.name)
    return function(id)
      return players:load(id, { default = tostring })
    end
  end

  local function remake()
    gateway:create_container("db", "items", { paths = { "/tenant" }, version = 2 })
  end

  local function write(items, count)
    for number = 1, count do
      assert(items:upsert_item({ id = "a", tenant = "t", n = number }, "t"))
    end
  end

  it("never takes a deleted container for a new player", function()
    gateway:configure({ plain_404 = true })
    local load = open_players()
    assert(load("new"))
    gateway:call("delete_container", { database = "mississippi", container = "snapshots" })
    gateway:requests()
    for number = 1, 50 do
      assert.equal(
        "container",
        expect.failure("not_found", "container", load("p" .. number)).reason
      )
    end
    assert.is_true(metadata_reads() < 10)
  end)

  it("finds out within seconds where the two kinds of 404 look alike", function()
    gateway:configure({ plain_404 = true, tokenless_404 = true })
    local load = open_players()
    assert(load("new"))
    gateway:call("delete_container", { database = "mississippi", container = "snapshots" })
    tributary.sleep(2)
    expect.failure("not_found", "container", load("new"))
  end)

  it("reads the container once for a crowd of absent items", function()
    local items, reads = fixtures.container(gateway), {}
    for number = 1, 200 do
      reads[number] = function()
        expect.absent(items:read_item(tostring(number), "t"))
      end
    end
    assert(tributary.all(reads))
    assert.is_true(metadata_reads() <= 2)
  end)

  for name, settings in pairs({
    ["by the id in its replies"] = { content_path = true },
    ["by reading it"] = { read_first = true },
    ["with no id to compare"] = {},
  }) do
    it("notices that a container was made again, " .. name, function()
      gateway:configure({ content_path = settings.content_path })
      local items = fixtures.container(gateway)
      assert(not settings.read_first or items:read_properties())
      write(items, 9)
      remake()
      expect.absent(items:read_item("a", "t"))
      gateway:configure({ stale_reads = true })
      write(items, 2)
      gateway:requests()
      assert.equal(2, items:read_item("a", "t").n)
      assert.equal(1, #gateway:requests())
    end)

    it("does so " .. name .. ", for all that share a session_store", function()
      gateway:configure({ content_path = settings.content_path })
      local options = { session_store = fixtures.dictionary() }
      local first, second =
        fixtures.container(gateway, options), fixtures.container(gateway, options)
      assert(not settings.read_first or first:read_properties())
      write(first, 9)
      assert(second:read_item("a", "t"))
      remake()
      for _, items in ipairs({ first, second, first, second }) do
        expect.absent(items:read_item("a", "t"))
      end
      gateway:configure({ stale_reads = true })
      write(first, 2)
      assert.equal(2, second:read_item("a", "t").n)
    end)
  end

  it("keeps its tokens while the container is the same one, and only lags", function()
    local items = fixtures.container(gateway)
    assert(items:read_properties())
    write(items, 3)
    gateway:script({
      path = "docs",
      status = 404,
      headers = { ["x-ms-substatus"] = 1002 },
      times = 9,
    })
    assert.equal("session", expect.failure("unavailable", "", items:read_item("a", "t")).reason)
    assert.equal("0:-1#3", items:session_token())
  end)

  it("reads its own writes, and finishes a query, across a merge of partitions", function()
    local items = fixtures.container(gateway)
    gateway:call("repartition", { database = "db", container = "items", split = 1 })
    for number = 1, 6 do
      assert(items:create_item({ id = "a", tenant = "t" .. number }, "t" .. number))
    end
    gateway:configure({ stale_reads = true })
    local cursor = items:query("SELECT * FROM c", { cross_partition = true, page_size = 2 })
    assert(cursor:next())
    gateway:call("repartition", { database = "db", container = "items", merge = 1 })
    assert.equal(5, #cursor:all())
    for number = 1, 6 do
      assert(items:read_item("a", "t" .. number))
    end
    assert.matches("^3:.*,2:", items:session_token())
    assert.matches(",1:", items:session_token())
  end)
end)
