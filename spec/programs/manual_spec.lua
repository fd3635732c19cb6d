-- Runs each page's Lua blocks as one script, after what gives them the names that they take for granted.
-- It also follows every link of the manual.
local fixtures = require("spec.support.fixtures")
local http = require("socket.http")
local identities = require("spec.support.identities")
local lfs = require("lfs")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local transaction_phases = require("tributary.lease.transaction.phases")

local COMMON = [[
local tributary = require("tributary")
local id, tenant, hash, payment_id, client_id = "p", "t", "9F2C", "payment-1", "client-1"
local function new_player() return { visits = 0, gold = 1 } end
local function open(definition) return tributary.open("sqlite::memory:", { types = { definition } }):states(definition.name) end
local function compose(steps) return tributary.silo_builder():use_mississippi(steps):build() end
local root = require("lfs").currentdir()
assert(require("lfs").chdir(arg[0]:match(".*/"))) -- for the files that a page makes
setmetatable(_G, { __index = function(_, name) error(name .. " is not defined") end })
]]

-- Each %s is the page's next block.
local PAGES = {
  ["guides/dotnet"] = [[local dotnet = tributary.open("cosmos:mississippi/snapshots").services:get("snapshot_storage_writer")
    local key = tributary.stream_key("BANK.RETAIL.ACCOUNT", "BANK.RETAIL.BALANCE.V1", "acc-1", hash):at(7)
    assert(dotnet:write(key, { data = '{"Balance":3.3333333333333333333333333333}' }))
    %s assert(snapshot.version == 7 and snapshot.state.Balance * 3 == 10)
    %s assert(envelope.key == key)]],
  ["guides/game-server"] = [[local kicks = {}
    local kick, alert = function(_, reason) kicks[#kicks + 1] = reason end, error
    %s %s %s %s
    on_join(id):wait() on_frame()
    assert(on_purchase(online[id], "r"):wait() and on_purchase(online[id], "r"):wait())
    on_join(id):wait()
    assert(on_quit(id):wait() and not online[id])
    on_join(id):wait() on_frame() on_shutdown()
    local states = tributary.open("sqlite:game.db", { types = { PLAYER } }):states(PLAYER.name)
    assert(states:load(id).state.gold == 2 and states:load(id).state.gems == 100 and states:backups(id)[1])
    assert(table.concat(kicks) == "try again" and not online[id])]],
  ["guides/scripts"] = [[%s assert(wallets:load("ann").state.balance == 25)
    %s assert(records[2].state.balance == 15)
    %s assert(handle_payment({ customer = "ann", amount = 5, id = "a" }) == "done")
    assert(handle_payment({ customer = "a|b", amount = 5, id = "b" }) == "needs a person")
    %s]],
  ["topics/changes"] = [[local players, search_index = open({ name = "A.B.C.V1", history = false }), open({ name = "A.B.D.V1", history = false })
    local scores, shown, saved = {}, 0, nil
    local function show(rows) shown = shown + #rows end
    assert(players:save({ entity_id = id, state = { score = 20 } }))
    %s assert(scores[id] == 20)
    %s assert(indexer:caught_up() and search_index:load(id).state.score == 20)
    %s assert(shown == 1 and saved)]],
  ["topics/engines"] = [[local PLAYER = { name = "A.B.C.V1", history = false, default = new_player }
    local host, love = tributary.open("sqlite::memory:"), {}
    %s love.update() love.quit()
    local core = { request_insecure_environment = function() return { require = require, table = table, package = { loaders = { print } } } end }
    do %s assert(tributary.open) end
    local stand_in, replies = dofile(root .. "/spec/support/skynet_stand_in.lua"), {}
    package.loaded.skynet, stand_in.start = stand_in, stand_in.fork
    function stand_in.retpack(reply) replies[#replies + 1] = reply end
    function stand_in.exit() replies[#replies + 1] = "exit" end
    function stand_in.dispatch(_, handle) handle(1, 1, "pay", id, 5) handle(2, 1, "quit") end
    %s skynet.run() assert(replies[1] == 6 and replies[2] == "exit")]],
  ["topics/exactly-once"] = [[local function type_of(name, state) return { name = name, history = false, leases = true, default = function() return state end } end
    local host = tributary.open("sqlite::memory:", { types = { type_of("A.B.P.V1", { gold = 0 }), type_of("A.B.G.V1", { gold = 60, leader = "l" }) } })
    local players, guilds, request_id = host:states("A.B.P.V1"), host:states("A.B.G.V1"), "r"
    local lease = players:acquire(id)
    %s assert(done and lease.state.gold == 50 and guilds:load("red").state.gold == 10, why)]],
  ["topics/leases"] = [[local PLAYER = { name = "A.B.C.V1", history = false }
    %s %s %s assert(other:states(PLAYER.name):acquire(id) and not host:states(PLAYER.name):acquire("q"))]],
  ["topics/migrations-and-backups"] = [[local PLAYER = { name = "A.B.C.V1", history = false }
    assert(tributary.open("sqlite:game.db", { types = { PLAYER } }):states(PLAYER.name):update(id, new_player))
    %s local state = tributary.open("sqlite:game.db", { types = { PLAYER } }):states(PLAYER.name):load(id).state
    assert(state.coins == 1 and state.pets and not state.gold)]],
  ["topics/hosting"] = [[assert(require("lfs").chdir(root .. "/examples"))
    local host = compose(function(runtime)
      runtime:configure_silo(function(staged) %s end)
      %s end)
    assert(rawget(host.services:get("snapshot_storage_writer"), "write"))]],
  operations = [[local connection_string = os.getenv("TRIBUTARY_CONNECTION_STRING")
    %s assert(client:create_database_if_not_exists("db"))]],
  ["topics/queries"] = [[local client = tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING"))
    assert(client:create_database_if_not_exists("shop"))
    %s assert(#largest == 3 and largest[1].total == 19)
    %s assert(#first == 20 and second[1].total == 21 and #second == 10)
    %s assert(count == 2)
    %s assert(#changed == 1 and changed[1].total == 5 and #later:page() == 0)]],
  ["topics/indexes"] = [[local mine, requested = 10, nil
    %s assert(players:save({ entity_id = id, state = { score = 20, guild = "red" } }))
    %s assert(top[1].entity_id == id and rank == 2)
    %s assert(rows[1].values.score == 20 and not continuation)]],
  ["topics/signing-in"] = "%s",
  ["topics/snapshots"] = [[%s assert(snapshot.version == 42 and profiles:load("ann").state.language == "en")]],
  ["topics/updates"] = [[local client = tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING"))
    assert(client:create_database_if_not_exists("db"))
    local sessions = client:create_container_if_not_exists("db", "items", "/tenant")
    local wallets, add_payment = open({ name = "A.B.C.V1", history = false, operation_ids = 9 }), new_player
    sessions:create_item({ id = id, tenant = tenant, messageCount = 0, payments = {}, balance = 0 }, tenant)
    %s %s %s assert(wallets:load(id) and sessions:read_item(id, tenant).messageCount == 2)
    local wallets, amount = sessions, 5
    %s assert(wallets:read_item(id, tenant).balance == 5)
    %s assert(result.succeeded == 2)
    assert(sessions:upsert_item({ id = "old", tenant = tenant, expired = true }, tenant))
    %s assert(removed.succeeded == 1)]],
  ["topics/without-blocking"] = [[local players, running = open({ name = "A.B.C.V1", history = false }), true
    local function update_world() running = false end
    %s on_quit({ entity_id = id, state = {} }) assert(loop:run() and players:load(id))
    local printed
    local function print(gold) printed = gold end
    assert(players:update(id, new_player)) %s assert(printed == 1)]],
}

local function lines_of(command)
  return shell.check(shell.plain(command .. " | sort")):gmatch("[^\n]+")
end

describe("the code in docs/", function()
  local gateway = fixtures.gateway()

  it("guides/openresty runs in nginx", function()
    local text = shell.read("docs/guides/openresty.md")
    local folder = shell.file(text:match("```lua\n(.-)```"), "wallets.lua"):match(".*/")
    local main, directives, locations =
      text:match("```nginx\n(.-)events {}%s+http {(.-)server {%s+listen [^;]+;(.-)}%s+}%s+```")
    directives =
      directives:gsub("resolver [^;]+;", ""):gsub("lua_ssl_trusted_certificate [^;]+;", "")
    local nginx = Nginx.start({
      prefix = shell.command("env", "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string)
        .. " ",
      main = main,
      http = Nginx.directives_for(gateway)
        .. ('lua_package_path "%s?.lua;;";'):format(folder)
        .. directives:gsub("lua_ssl_protocols [^;]+;", ""),
      server = locations,
    })
    finally(function()
      nginx:stop()
    end)
    local wallet = ("http://127.0.0.1:%d/wallets/ann"):format(nginx.port)
    assert.equal(404, (select(2, http.request(wallet))))
    for _, payment in ipairs({ "a", "a", "b" }) do
      local _, status = http.request({ method = "PUT", url = wallet .. "/payments/" .. payment })
      assert.equal(200, status, nginx:log())
    end
    assert.equal('{"balance":50}\n', nginx:get("/wallets/ann"))
  end)

  for path in lines_of("grep -rl '```lua' docs --exclude=openresty.md") do
    local page = path:match("^docs/(.*)%.md$")
    it(page .. " runs", function()
      local next_block = shell.read(path):gmatch("```lua\n(.-)```")
      local script = assert(PAGES[page]):gsub("%%s", function()
        return "\n" .. assert(next_block())
      end)
      assert.is_nil(next_block())
      local connection_string = page == "topics/signing-in" and gateway.https
        or gateway.connection_string
      shell.check(
        shell.command(
          "env",
          "--unset=STORE",
          "REDUCERS_HASH=9F2C",
          "IDENTITY_ENDPOINT=",
          "AZURE_POD_IDENTITY_AUTHORITY_HOST=" .. identities.all(gateway)["a VM"][2].metadata_host,
          "TRIBUTARY_CONNECTION_STRING=" .. connection_string,
          "SPRING_ConnectionStrings__cosmos=" .. connection_string,
          shell.lua,
          shell.file(COMMON .. script)
        )
      )
    end)
  end
end)

describe("the manual #once", function()
  local function prose_of(path)
    return (("\n" .. shell.read(path)):gsub("```.-```", ""))
  end

  -- As GitHub names a heading. Outside ASCII, it lowers only the letters of Latin-1.
  local function anchor_of(heading)
    local lower = heading:lower():gsub("\195([\128-\158])", function(byte)
      return "\195" .. string.char(byte:byte() + 32)
    end)
    return (lower:gsub("[^%w\128-\255 _-]", ""):gsub(" ", "-"))
  end

  local function resolves(path, anchor)
    if anchor == "" or not lfs.attributes(path) then
      return lfs.attributes(path) ~= nil
    end
    for heading in prose_of(path):gmatch("\n#+ ([^\n]+)") do
      if anchor_of(heading) == anchor then
        return true
      end
    end
    return false
  end

  it("has no broken link", function()
    local broken, count = {}, 0
    for page in lines_of("find README.md docs -name '*.md'") do
      for target, anchor in prose_of(page):gmatch("%]%(([^#)]*)#?([^)]*)%)") do
        local path = target == "" and page or (page:match(".*/") or "") .. target
        if not target:find("^https://") and not resolves(path, anchor) then
          broken[#broken + 1] = ("%s: %s#%s"):format(page, target, anchor)
        end
        count = count + 1
      end
    end
    assert.is_true(count > 100)
    assert.equal("", table.concat(broken, "\n"))
  end)

  it("has every page that the code names", function()
    for path in
      lines_of("grep -rIohE 'docs/[a-z/-]+[.]md' core examples lua spec --exclude-dir=node_modules")
    do
      assert.is_true(resolves(path, ""), path)
    end
  end)

  it("lists every page in the README", function()
    for page in lines_of("find docs -name '*.md'") do
      assert.matches("(" .. page .. ")", shell.read("README.md"), 1, true)
    end
  end)

  it("draws exactly the moves that a transaction can make", function()
    local source, drawn, possible = shell.read("lua/tributary/lease/transaction/phases.lua"), {}, {}
    for move in shell.read("docs/topics/exactly-once.md"):gmatch("%a+ %-%-> %a+") do
      drawn[move] = true
    end
    for phase in source:match("@alias [^\n]+"):gmatch('"(%a+)"') do
      for event in source:gmatch("([%w_]+) = ") do
        local after = transaction_phases.next(phase, event)
        possible[phase .. " --> " .. after] = after ~= phase or nil
      end
    end
    assert.same(possible, drawn)
  end)
end)
