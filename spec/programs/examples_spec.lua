local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local http = require("socket.http")
local Nginx = require("spec.support.nginx")
local ranged = require("spec.support.ranged")
local shell = require("spec.support.shell")
local socket = require("socket")
local tributary = require("tributary")

local function on(connection_string, command)
  return "TRIBUTARY_CONNECTION_STRING=" .. shell.quote(connection_string) .. " " .. command
end

describe("the example", function()
  local gateway = fixtures.gateway()

  for name, case in pairs({
    quick_start = {
      'latest: +{"Balance":300}, at version 12\npruned: +9, which leaves 5 10 12',
      sqlite = true,
    },
    shared_client = { "snapshot: balance 10\naudit: +stopped" },
    configuration = { "started on tributary%-examples/configured, in pages of 10" },
    custom_provider = { "memory: pruned 2, kept 4 items" },
    chat_limit = { "update: 5 of 12 accepted, counter 5\npatch: 5 of 12 accepted, counter 5" },
    player_save = { "shop: +70 gold, and a sword\nrefused: precondition_failed", sqlite = true },
    frame_loop = {
      "^player%-1 left at frame (%d+): handed_over\nplayer%-1 arrived at frame %1\nevery player was saved and released\n$",
      sqlite = true,
    },
    handover = {
      "^first server: ada was handed_over\nsecond server: ada arrives with 125 gold\n$",
      sqlite = true,
    },
    guild_bank = {
      "cy asks for 1000: the bank is too poor\nthe bank has 90 gold\nits leader has 70, and was told of 60 withdrawn\n$",
      sqlite = true,
    },
    auction_house = {
      "^ada has 145 gold and 0 swords\nbo has 100 gold and 0 swords\ncy has 55 gold and 1 swords\n$",
      sqlite = true,
    },
    receipts = {
      "at once: granted and refused\na new account tries it later: refused\n$",
      sqlite = true,
    },
    leaderboard = {
      "^1%. ada 900\n2%. bo  750\n3%. cy  610\ndi is number 4 of 6\nred: ada\nred: di\nred: flo\n$",
      sqlite = true,
    },
    mirror = {
      "^copied ada\ncopied bo\nstopped\ncopied ada\nthe mirror's ada has 30 gold\nthe mirror's bo has 20 gold\n$",
      sqlite = true,
    },
    luv_host = { "^autosaved: idle\n$", sqlite = true },
    market = {
      "gift: +ada has 40 gold and 1 swords, bo has 100 gold and 1 swords\ntrade: +ada has 85 gold and 0 swords, bo has 55 gold and 2 swords",
      sqlite = true,
    },
  }) do
    local command = "SPRING_SnapshotStorage__QueryBatchSize=10 "
      .. shell.command(shell.lua, "examples/" .. name .. ".lua")

    it(name .. " runs", function()
      assert.matches(case[1], shell.check(on(gateway.connection_string, command)))
      if case.sqlite then
        assert.matches(case[1], shell.check(command))
      end
    end)
  end

  it("frame_loop saves every player although replies are lost", function()
    gateway:chaos({ seed = 2, rate = 0.15, rules = { { path = "docs", drop = "after" } } })
    -- Each lost reply costs a handshake. On a busy machine those do not fit in 2 ms a frame, and the
    -- server rightly loses its leases.
    local code, budgets = shell.read("examples/frame_loop.lua"):gsub("budget = 0.002", "budget = 1")
    assert.equal(1, budgets)
    shell.check(on(gateway.connection_string, shell.script(code)))
    local frame, items =
      require("tributary.core").frame, gateway:items("tributary-examples", "snapshots")
    for _, item in ipairs(items) do
      local stored = frame.read((require("mime").unb64(item.data)))
      assert.matches('^{"frames":%d+}$', stored.state.bytes)
      assert.not_matches("lease", stored.header)
    end
    assert.equal(20, #items)
  end)

  it("set of the release 8cb0ea4 runs unchanged", function()
    local folder = shell.folder()
    shell.check(shell.plain("git archive 8cb0ea4 examples | tar -x -C " .. folder))
    for name, expected in pairs({
      quick_start = "leaves 5 10 12",
      shared_client = "balance 10",
      configuration = "started on",
      custom_provider = "pruned 2",
      chat_limit = "patch: 5 of 12",
      player_save = "refused: precondition_failed",
      frame_loop = "20 of 20",
    }) do
      gateway:reset()
      local command = shell.command(shell.lua, ("%s/examples/%s.lua"):format(folder, name))
      assert.matches(expected, shell.check(on(gateway.connection_string, command)))
    end
  end)

  it(
    "runner does the quick start on SQLite, on a local server and on an account #builds",
    function()
      assert.matches(
        "^store: +sqlite\n.*leaves 5 10 12\n$",
        shell.check("examples/run 2>/dev/null")
      )
      assert.matches(
        "^store: +cosmos%-db\n.*leaves 5 10 12\n$",
        shell.check("examples/run --local-cosmos")
      )
      assert.matches(
        "every player",
        shell.check("examples/run --local-cosmos examples/frame_loop.lua")
      )
      shell.check(on(Gateway.connection_string_for(gateway.http), "examples/run"))
      assert.equal(3, #gateway:items("tributary-examples", "snapshots"))
      assert.equal(
        "an argument\n",
        shell.check(shell.command("examples/run", shell.file("print(...)"), "an argument"))
      )
    end
  )

  it("runner's local server obeys a patch's condition, and rolls a batch back #builds", function()
    local script = shell.file([[
      local tributary = require("tributary")
      local client = tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING"))
      assert(client:create_database_if_not_exists("shop"))
      local stock = assert(client:create_container_if_not_exists("shop", "stock", "/tenant"))
      assert(stock:create_item({ id = "a", tenant = "t", onHand = 1 }, "t"))
      assert(stock:create_item({ id = "a", tenant = "another", onHand = 9 }, "another"))
      local take = { tributary.patch.increment("/onHand", -1) }
      for _ = 1, 2 do
        local item, _, failure = stock:patch_item("a", "t", take, {
          filter_predicate = "FROM c WHERE c.onHand > 0",
          must_exist = true,
        })
        print(item and item.onHand or failure.code)
      end
      local batch = { tributary.batch.delete("a"), tributary.batch.delete("absent") }
      print(stock:execute_batch("t", batch) == nil, stock:read_item("a", "t").onHand)]])
    assert.matches(
      "0\nprecondition_failed\ntrue\t0\n$",
      shell.check("examples/run --local-cosmos " .. script)
    )
  end)

  it("openresty serves players #builds", function()
    local port, log = Nginx.free_port(), shell.file("")
    local process = shell.check(
      on(
        Gateway.connection_string_for(gateway.http),
        ("examples/openresty/run %d >%s 2>&1 & echo $!"):format(port, log)
      )
    )
    finally(function()
      shell.check("kill " .. process)
    end)
    local url = ("http://127.0.0.1:%d/players/p-1"):format(port)
    for _ = 1, 3000 do
      if http.request(url) then
        break
      end
      socket.sleep(0.1)
    end
    assert.equal(404, select(2, http.request(url)), shell.read(log))
    http.request(url .. "/gold", "")
    http.request(url .. "/gold", "")
    local body, _, headers = http.request(url)
    assert.equal('{"gold":2}\n', body)
    local function load_if_changed()
      local _, status, reply =
        http.request({ url = url, headers = { ["if-none-match"] = headers.etag } })
      return status, reply.etag
    end
    gateway:requests()
    assert.same({ 304, headers.etag }, { load_if_changed() })
    assert.equal(headers.etag, gateway:requests("GET")[1].headers["if-none-match"])
    http.request(url .. "/gold", "")
    assert.equal(200, (load_if_changed()))

    -- The status of a POST, and the gold that it added. "$" is the current etag.
    local function post(name, value)
      local before, _, current = http.request(url)
      local conditions = { [name] = (value:gsub("%$", current.etag)) }
      local _, status =
        http.request({ url = url .. "/gold", method = "POST", headers = conditions })
      return { status, http.request(url):match("%d+") - before:match("%d+") }
    end
    for _, etags in ipairs({ "$", "*", '"x", $' }) do
      assert.same({ 200, 1 }, post("if-match", etags))
      assert.same({ 412, 0 }, post("if-none-match", etags))
    end
    for _, etags in ipairs({ headers.etag, '"x", "y"' }) do
      assert.same({ 412, 0 }, post("if-match", etags))
      assert.same({ 200, 1 }, post("if-none-match", etags))
    end
    assert.same({ 412, 0 }, post("if-unmodified-since", "Sat, 29 Oct 1994 19:43:31 GMT"))
    assert.same({ 200, 1 }, post("if-unmodified-since", "Fri, 01 Jan 2100 00:00:00 GMT"))
    local create =
      { url = url:gsub("1$", "2/gold"), method = "POST", headers = { ["if-none-match"] = "*" } }
    assert.equal(200, (select(2, http.request(create))))
    assert.equal(412, (select(2, http.request(create))))

    for number = 2, 45 do
      http.request(url:gsub("1$", number) .. "/gold", "")
    end
    local listing, listed, count, query = url:gsub("/p%-1$", ""), {}, 0, ""
    repeat
      local page = assert(tributary.json.decode((http.request(listing .. query))))
      assert.is_true(#page.players <= 20)
      for _, row in ipairs(page.players) do
        assert.is_nil(listed[row.entity_id])
        count = count + 1
        listed[row.entity_id] = count
      end
      ranged.change(
        gateway,
        { database = "tributary-examples", container = "snapshots", split = 1 }
      )
      query = page.next and "?page=" .. page.next
    until not query
    assert.same({ 45, 1 }, { count, listed["p-1"] })
    assert.equal(400, (select(2, http.request(listing .. "?page=2"))))
  end)
end)

describe("the code in the README", function()
  local gateway = fixtures.gateway()

  it("runs as one script", function()
    local blocks = {}
    for block in shell.read("README.md"):gmatch("```lua\n(.-)```") do
      blocks[#blocks + 1] = block
    end
    assert.equal(
      "125\n",
      shell.check(on(gateway.connection_string, shell.script(table.concat(blocks))))
    )
  end)
end)
