-- Runs each page's Lua blocks as one script, after what gives them the names that they take for granted.
local fixtures = require("spec.support.fixtures")
local identities = require("spec.support.identities")
local shell = require("spec.support.shell")

local COMMON = [[
local tributary = require("tributary")
local id, tenant, hash, payment_id, client_id = "p", "t", "9F2C", "payment-1", "client-1"
local function new_player() return { visits = 0, gold = 1 } end
local function open(definition) return tributary.open("sqlite::memory:", { types = { definition } }):states(definition.name) end
local function compose(steps) return tributary.silo_builder():use_mississippi(steps):build() end
local migrations
setmetatable(_G, { __index = function(_, name) error(name .. " is not defined") end })
]]

-- Each %s is the page's next block.
local PAGES = {
  changes = [[local players, search_index = open({ name = "A.B.C.V1", history = false }), open({ name = "A.B.D.V1", history = false })
    local scores, shown, saved = {}, 0, nil
    local function show(rows) shown = shown + #rows end
    assert(players:save({ entity_id = id, state = { score = 20 } }))
    %s assert(scores[id] == 20)
    %s assert(indexer:caught_up() and search_index:load(id).state.score == 20)
    %s assert(shown == 1 and saved)]],
  dotnet = [[assert(tributary.open("cosmos:mississippi/snapshots"))
    %s assert(snapshot == nil)]],
  engines = [[local PLAYER = { name = "A.B.C.V1", history = false, default = new_player }
    local host, love = tributary.open("sqlite::memory:"), {}
    %s love.update() love.quit()
    local core = { request_insecure_environment = function() return { require = require, table = table, package = { loaders = { print } } } end }
    do %s assert(tributary.open) end
    local stand_in, replies = require("spec.support.skynet_stand_in"), {}
    package.loaded.skynet, stand_in.start = stand_in, stand_in.fork
    function stand_in.retpack(reply) replies[#replies + 1] = reply end
    function stand_in.exit() replies[#replies + 1] = "exit" end
    function stand_in.dispatch(_, handle) handle(1, 1, "pay", id, 5) handle(2, 1, "quit") end
    %s skynet.run() assert(replies[1] == 6 and replies[2] == "exit")]],
  ["exactly-once"] = [[local function type_of(name, state) return { name = name, history = false, leases = true, default = function() return state end } end
    local host = tributary.open("sqlite::memory:", { types = { type_of("A.B.P.V1", { gold = 0 }), type_of("A.B.G.V1", { gold = 60, leader = "l" }) } })
    local players, guilds, request_id = host:states("A.B.P.V1"), host:states("A.B.G.V1"), "r"
    local lease = players:acquire(id)
    %s assert(done and lease.state.gold == 50 and guilds:load("red").state.gold == 10, why)]],
  ["game-servers"] = [[local kick, alert, lease = print, print, { release = type }
    %s %s assert(open(PLAYER)) %s %s
    assert(open({ name = "A.B.C.V1", history = false, migrations = migrations }))
    %s assert(other:states(PLAYER.name):acquire(id))]],
  hosting = [[assert(require("lfs").chdir("examples"))
    local host = compose(function(runtime)
      runtime:configure_silo(function(staged) %s end)
      %s end)
    assert(rawget(host.services:get("snapshot_storage_writer"), "write"))]],
  operations = [[local connection_string = os.getenv("TRIBUTARY_CONNECTION_STRING")
    %s assert(client:create_database_if_not_exists("db"))]],
  queries = [[local client = tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING"))
    assert(client:create_database_if_not_exists("shop"))
    %s assert(#largest == 3 and largest[1].total == 19)
    %s assert(#first == 20 and second[1].total == 21 and #second == 10)
    %s assert(count == 2)
    %s assert(#changed == 1 and changed[1].total == 5 and #later:page() == 0)]],
  indexes = [[local mine, requested = 10, nil
    %s assert(players:save({ entity_id = id, state = { score = 20, guild = "red" } }))
    %s assert(top[1].entity_id == id and rank == 2)
    %s assert(rows[1].values.score == 20 and not continuation)]],
  ["signing-in"] = "%s",
  snapshots = [[local host = compose(function(runtime)
      runtime:add_sqlite_snapshot_storage_provider(":memory:")
      %s end)
    assert(host:start()) %s assert(snapshot.version == 42 and record.etag)]],
  updates = [[local client = tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING"))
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
  ["without-blocking"] = [[local players, running = open({ name = "A.B.C.V1", history = false }), true
    local function update_world() running = false end
    %s on_quit({ entity_id = id, state = {} }) assert(loop:run() and players:load(id))
    local printed
    local function print(gold) printed = gold end
    assert(players:update(id, new_player)) %s assert(printed == 1)]],
}

describe("the code in docs/", function()
  local gateway = fixtures.gateway()

  for page in shell.check("grep -l '```lua' docs/*.md"):gmatch("docs/(%S+)%.md") do
    it(page .. " runs", function()
      local next_block = shell.read("docs/" .. page .. ".md"):gmatch("```lua\n(.-)```")
      local script = assert(PAGES[page]):gsub("%%s", function()
        return "\n" .. assert(next_block())
      end)
      assert.is_nil(next_block())
      local connection_string = page == "signing-in" and gateway.https or gateway.connection_string
      shell.check(
        shell.command(
          "env",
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
