-- The fixture has the documents that the provider of Gibbs-Morris/mississippi sent, at commit 3bd320a3.
local dkjson = require("dkjson")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local mime = require("mime")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local json = tributary.json
local NAME = "BANK.RETAIL.BALANCE.V1"

describe("beside a .NET host", function()
  local gateway = fixtures.gateway()
  local documents

  before_each(function()
    documents = {}
    gateway:create_container(
      "mississippi",
      "snapshots",
      { paths = { "/snapshotPartitionKey" }, kind = "Hash" }
    )
    local container =
      tributary.cosmos_client(gateway.connection_string):container("mississippi", "snapshots")
    for line in io.lines("spec/fixtures/dotnet-documents.jsonl") do
      local document = json.decode(line)
      documents[#documents + 1] = document
      assert(container:create_item(document, document.snapshotPartitionKey))
    end
  end)

  local function open(container, type_options, read_only)
    local definition =
      { name = NAME, brook_name = "BANK.RETAIL.ACCOUNT", reducers_hash = ("9F2C"):rep(16) }
    local host = assert(tributary.open("cosmos:mississippi/" .. container, {
      types = { fixtures.merge(definition, type_options) },
      connection_string = gateway.connection_string,
      read_only = read_only,
      logger = fixtures.logger(),
    }))
    return host:snapshots(NAME), host.services:get("snapshot_storage_provider")
  end

  it("each document is read, and is written again field for field", function()
    local _, theirs = open("snapshots")
    local _, ours = open("ours")
    for _, document in ipairs(documents) do
      local key = tributary.parse_stream_key(document.snapshotPartitionKey):at(document.version)
      local envelope = assert(theirs:read(key))
      assert.equal(mime.unb64(document.data) or "", envelope.data)
      assert(ours:write(key, envelope))
    end
    local container =
      tributary.cosmos_client(gateway.connection_string):container("mississippi", "ours")
    for _, document in ipairs(documents) do
      local written = container:read_item(document.id, document.snapshotPartitionKey)
      written._etag, written._ts = nil, nil
      assert.same(document, written)
    end
    assert.equal(7, #documents)
  end)

  it("a C# record keeps every value through a load and a save", function()
    local accounts, store = open("snapshots")
    local ordinary = accounts:load("ordinary").state
    assert.same(
      { "Zoë O'Neil <😀> & co", 1250.5, json.null },
      { ordinary.Holder, ordinary.Balance, ordinary.ClosedReason }
    )
    for position = 1, 4 do
      local id = documents[position].projectionId
      assert(
        accounts:save(id, 5000, accounts:load(id, { at_most = documents[position].version }).state)
      )
      assert.same(
        (dkjson.decode((mime.unb64(documents[position].data)))),
        (dkjson.decode(store:read(accounts:stream(id):at(5000)).data))
      )
    end
    assert.matches(
      '"Flags":18446744073709551615,',
      store:read(accounts:stream("extreme"):at(5000)).data
    )
  end)

  it("a decimal from a division names its remedies, and both work", function()
    local balance = open("snapshots"):load("thirds").state.Balance
    for _, use in ipairs({
      function()
        return balance + 1
      end,
      function()
        return -balance
      end,
    }) do
      assert.error_matches(use, 'json.to_number.*numbers = "nearest"')
    end
    assert.equal(100 / 3, json.to_number(balance))
    local state = open("snapshots", { numbers = "nearest" }):load("thirds").state
    assert.equal(100 / 3 + 1, state.Balance + 1)
    assert.matches('"Balance":33.3', require("cjson").encode(state))
  end)

  it("a read-only host writes nothing", function()
    gateway:requests()
    local accounts, store = open("snapshots", nil, true)
    expect.failure("forbidden", "read_only", accounts:save("ordinary", 5000, {}))
    expect.failure("forbidden", "read_only", store:delete_all(accounts:stream("ordinary")))
    for _, request in ipairs(gateway:requests()) do
      assert.is_truthy(request.method == "GET" or request.headers["x-ms-documentdb-isquery"])
    end
  end)

  it("prune says so when it would remove what .NET rebuilds from", function()
    local accounts, store = open("snapshots")
    assert(store:write(accounts:stream("empty"):at(101), { data = "{}" }))
    local function prune(...)
      return shell.check(
        shell.command(
          "env",
          "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string,
          shell.lua,
          "lua/bin/tributary",
          "prune",
          "cosmos:mississippi/snapshots",
          ...
        )
      )
    end
    assert.matches("%-%-keep%-every 100 keeps them", prune())
    assert.not_matches("keeps them", prune("--keep-every", "50"))
  end)
end)
