local dkjson = require("dkjson")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

describe("the tributary command", function()
  local gateway, stranger = fixtures.gateway(), fixtures.gateway("stranger")
  local first, second = fixtures.stream("acc-1", "OLD"), fixtures.stream("acc-2", "NEW")
  local COSMOS = "cosmos:mississippi/snapshots"
  local path, sqlite, store, connection_string

  local function command(...)
    return ("TRIBUTARY_CONNECTION_STRING=%s %s"):format(
      shell.quote(connection_string),
      shell.command(shell.lua, "lua/bin/tributary", ...)
    )
  end

  local function succeeds(...)
    return shell.check(command(...))
  end

  local function fails(status, ...)
    local output, actual = shell.run(command(...))
    assert.equal(status, actual, output)
    assert.not_matches("traceback", output)
    assert.not_matches(gateway.KEY:sub(5, 12), output, 1, true)
    return output
  end

  local function cosmos_store()
    return fixtures.store_of(fixtures.cosmos_host(gateway.connection_string))
  end

  before_each(function()
    path, connection_string = shell.folder() .. "/snapshots.db", gateway.connection_string
    sqlite, store = "sqlite:" .. path, fixtures.store_of(fixtures.sqlite_host(path))
    fixtures.fill(store, first, 1, 12)
    fixtures.fill(store, second, 1, 2)
  end)

  it("has --help and --version, and one line for a wrong command line", function()
    assert.matches("Usage: tributary copy", succeeds("copy", "--help"))
    assert.equal("tributary " .. tributary._VERSION .. "\n", succeeds("--version"))
    for _, words in ipairs({
      {},
      { "frobnicate" },
      { connection_string },
      { "list", connection_string },
      { "list", "cosmos:" .. connection_string },
      { "list", sqlite, connection_string },
      { "get", sqlite, "a|b" },
      { "prune", sqlite, "--keep-last", "0" },
    }) do
      assert.matches("^tributary: [^\n]+\n$", fails(2, require("pl.utils").unpack(words)))
    end
  end)

  it("lists streams and versions, filtered, as a table or JSON", function()
    assert.equal(
      "BROOK         STORAGE NAME           ENTITY  REDUCERS HASH\n"
        .. "BANK.ACCOUNT  BANK.ACCOUNT.STATE.V1  acc-1   OLD\n"
        .. "BANK.ACCOUNT  BANK.ACCOUNT.STATE.V1  acc-2   NEW\n",
      succeeds("list", sqlite)
    )
    assert.same(
      {
        {
          key = tostring(second),
          brook_name = "BANK.ACCOUNT",
          snapshot_storage_name = "BANK.ACCOUNT.STATE.V1",
          entity_id = "acc-2",
          reducers_hash = "NEW",
        },
      },
      (
        dkjson.decode(
          succeeds("list", sqlite, "--json", "--brook", "BANK.ACCOUNT", "--entity=acc-2")
        )
      )
    )
    assert.equal("[]\n", succeeds("list", sqlite, "--json", "--storage-name", "NONE"))
    assert.equal("[1,2]\n", succeeds("list", sqlite, tostring(second), "--json"))
    assert.matches("\n2 +BANK.ACCOUNT|acc%-2|2|", succeeds("list", sqlite, tostring(second)))
  end)

  it("escapes control characters in stored keys", function()
    local hostile = fixtures.stream("\27[2J\n\127\194\155é")
    fixtures.fill(store, hostile, 1, 2)
    for _, output in ipairs({
      succeeds("list", sqlite),
      succeeds("delete", sqlite),
      succeeds("list", sqlite, "--json"),
    }) do
      assert.matches("\\u001b%[2J\\%w+\\u007f\\u009bé", output)
    end
    assert.equal(hostile.entity_id, dkjson.decode(succeeds("list", sqlite, "--json"))[1].entity_id)
  end)

  it("gets a payload byte for byte, or the latest of a stream", function()
    assert(store:write(first:at(13), { data = fixtures.every_byte() }))
    assert.equal("v3", succeeds("get", sqlite, tostring(first:at(3))))
    assert.equal(fixtures.every_byte(), succeeds("get", sqlite, tostring(first)))
    assert.matches(
      "^tributary: not_found: [^\n]*\n$",
      fails(1, "get", sqlite, tostring(first:at(99)))
    )
    assert.equal(1, select(2, shell.run(command("get", sqlite, tostring(first)) .. " >/dev/full")))
  end)

  it("shows what prune and delete would remove, and removes it only with --yes", function()
    assert.equal(
      tostring(first)
        .. ": 6 snapshots (1, 2, 3, 6, 7, 9)\nWould remove 6 snapshots from 1 stream. Add --yes to do it.\n",
      succeeds("prune", sqlite, "--keep-last", "2", "--keep-every", "4", "--keep-every", "5")
    )
    assert.matches(
      "12 snapshots %(1, 2, 3, 4, 5, 6, 7, ... 12%)",
      succeeds("delete", sqlite, "--reducers-hash", "OLD")
    )
    assert.equal(14, #store:keys():all())
    assert.matches(
      "Removed 10 snapshots from 2 streams",
      succeeds("prune", sqlite, "--keep-every", "5", "--yes")
    )
    assert.same({ 5, 10, 12 }, store:versions(first))
    assert.matches(
      "Removed 3 snapshots from 1 stream",
      succeeds("delete", sqlite, "--reducers-hash", "OLD", "--yes")
    )
    assert.same({ second }, store:streams():all())
  end)

  it("creates nothing, except at the target of a copy that has a source", function()
    for _, missing in ipairs({ "sqlite:" .. path .. ".missing", COSMOS }) do
      assert.matches("not_found", fails(1, "list", missing))
      fails(1, "check", missing)
      fails(1, "delete", missing, "--yes")
      fails(1, "copy", missing, "sqlite:" .. path .. ".target")
    end
    assert.same({}, gateway:requests("POST"))
    assert.same({}, { (io.open(path .. ".missing")), (io.open(path .. ".target")) })
  end)

  it("copies to Cosmos and back unchanged, several at a time", function()
    assert(
      store:write(
        first:at(13),
        { data = fixtures.every_byte(), data_content_type = "a/b", data_size_bytes = 1 }
      )
    )
    gateway:script({ path = "docs$", delay = 0.2, times = 4 })
    assert.equal(
      "15 copied, 0 already there, 0 replaced, 0 differing, 0 failed\n",
      succeeds("copy", sqlite, COSMOS, "--concurrency", "4")
    )
    assert.equal(4, gateway:most_open())
    assert.matches("^13 copied", succeeds("copy", COSMOS, sqlite .. ".back", "--entity", "acc-1"))
    local back = fixtures.store_of(fixtures.sqlite_host(path .. ".back"))
    for key in store:keys({ entity_id = "acc-1" }):each() do
      local original, copied = store:read(key), back:read(key)
      assert.same(
        original,
        fixtures.merge(copied, { etag = original.etag, modified_at = original.modified_at })
      )
    end
  end)

  it("copies there and back through a TLS front that offers HTTP/2", function()
    fixtures.fill(store, second, 3, 88)
    connection_string = gateway:behind_nginx()
    assert.matches("^100 copied", succeeds("copy", sqlite, COSMOS))
    assert.matches("^100 copied", succeeds("copy", COSMOS, "sqlite:" .. path .. ".back"))
  end)

  it("finishes a copy that was interrupted, or whose replies were lost", function()
    gateway:script({ path = "docs$", drop = "after" }, { path = "docs$", skip = 5, status = 403 })
    assert.matches(
      "^tributary: forbidden: [^\n]*run the copy again[^\n]*\n$",
      fails(1, "copy", sqlite, COSMOS, "--concurrency", "1")
    )
    assert.matches("^9 copied, 5 already there", succeeds("copy", sqlite, COSMOS))
    assert.equal(14, #cosmos_store():keys():all())
  end)

  it(
    "reports a snapshot that differs at the target, and replaces it only with --overwrite",
    function()
      local target = cosmos_store()
      assert(target:write(first:at(3), { data = "other" }))
      local output = fails(1, "copy", sqlite, COSMOS)
      assert.matches(tostring(first:at(3)) .. ": it differs", output, 1, true)
      assert.matches("13 copied, 0 already there, 0 replaced, 1 differing", output)
      assert.equal("other", target:read(first:at(3)).data)
      assert.matches(
        "0 copied, 13 already there, 1 replaced",
        succeeds("copy", sqlite, COSMOS, "--overwrite", "--yes")
      )
      assert.equal("v3", target:read(first:at(3)).data)
    end
  )

  it("copies past a snapshot that the target cannot take, and says so", function()
    fixtures.fill(store, fixtures.stream(("a"):rep(2100)), 1, 1)
    assert.matches("2048.*14 copied.* 1 failed", fails(1, "copy", sqlite, COSMOS))
  end)

  it("draws a progress bar on a terminal", function()
    assert.matches(
      "%[#+%] 14/14",
      shell.check(
        shell.plain(
          shell.command(
            "script",
            "-qec",
            "LD_PRELOAD="
              .. (os.getenv("LD_PRELOAD") or "")
              .. " "
              .. command("copy", sqlite, COSMOS),
            "/dev/null"
          )
        )
      )
    )
  end)

  it("takes the connection string from a --config file", function()
    local file = shell.file(dkjson.encode({ ConnectionStrings = { main = connection_string } }))
    connection_string = ""
    assert.matches("set TRIBUTARY_CONNECTION_STRING", fails(1, "list", COSMOS))
    assert.matches("no ConnectionStrings:cosmos", fails(1, "list", COSMOS, "--config", file))
    assert.matches(
      "^14 copied",
      succeeds("copy", sqlite, COSMOS, "--config", file, "--to-connection", "main")
    )
    assert.matches("acc%-2", succeeds("list", COSMOS, "--config", file, "--connection", "main"))
  end)

  describe("checks", function()
    it("a store that is well", function()
      cosmos_store()
      connection_string = gateway.connection_string_for(gateway.https)
      local output = succeeds("check", COSMOS, "--ca-file", fixtures.CA_FILE)
      assert.equal(
        "endpoint,TLS,credential,clock,container,partition key,hash version,",
        (
          output:gsub("ok +(%a+ ?%a*)  [^\n]*\n", function(subject)
            return subject:gsub(" $", "") .. ","
          end)
        )
      )
      assert.matches("^ok +file", succeeds("check", sqlite))
    end)

    it("the endpoint, TLS and the credential, and says how to mend each", function()
      for stage, wrong in pairs({
        ["endpoint.*\n +Check AccountEndpoint"] = gateway.connection_string_for(
          fixtures.closed_endpoint()
        ),
        ["TLS.*\n +.*%-%-ca%-file"] = stranger.connection_string,
        ["credential.*\n +Copy the connection string"] = gateway.connection_string:gsub(
          "Key=....",
          "Key=AAAA"
        ),
      }) do
        connection_string = wrong
        assert.matches("FAIL  " .. stage, fails(1, "check", COSMOS, "--timeout", "1"))
      end
    end)

    it("the credential, by its reason and not by its words", function()
      gateway:script({ status = 401, body = { message = "timeclock has a bad certificate" } })
      assert.matches("FAIL  credential", fails(1, "check", COSMOS))
    end)

    it("the clock", function()
      gateway:script({ status = 403, body = { message = "not valid at the current time" } })
      assert.matches("FAIL  clock.*NTP", fails(1, "check", COSMOS))
      gateway:script({
        status = 200,
        body = "{}",
        headers = { Date = os.date("!%a, %d %b %Y %H:%M:%S GMT", os.time() - 600) },
      })
      assert.matches("FAIL  clock +6%d%d s", fails(1, "check", COSMOS))
    end)

    it("the partition key path and the hash version", function()
      gateway:create_container("mississippi", "snapshots", { paths = { "/id" } })
      assert.matches("FAIL  partition key +'/id'", fails(1, "check", COSMOS))
      gateway:create_container("mississippi", "snapshots", { paths = { "/snapshotPartitionKey" } })
      assert.matches("warn  hash version +1", succeeds("check", COSMOS))
    end)
  end)
end)
