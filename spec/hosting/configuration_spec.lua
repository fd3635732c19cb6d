local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local CLEAN = [[
{
  "ConnectionStrings": { "cosmos": "AccountEndpoint=https://account.example/;AccountKey=AAAA" },
  "Storage": { "DatabaseId": "é-db", "QueryBatchSize": 50 }
}
]]

local function from_file(contents)
  return tributary.configuration(tributary.json_file(shell.file(contents, "appsettings.json")))
end

local function bind(source, logger)
  local connection_string = "AccountEndpoint=https://account.example/;AccountKey=AAAA"
  return fixtures
    .cosmos_host(connection_string, { snapshot = source, logger = logger }).services
    :get("snapshot_storage_options")
end

local function encoded(encoding)
  return shell.check(shell.plain(("iconv -f UTF-8 -t %s %s"):format(encoding, shell.file(CLEAN))))
end

describe("configuration", function()
  it("layers its sources, and finds names whatever their case", function()
    local configuration = tributary.configuration(
      { A = { B = 1, C = true, List = { "x", 2.5 } } },
      { ["a:b"] = "later" }
    )
    assert.same({ "later", "true", "x", "2.5" }, {
      configuration:get("A:B"),
      configuration:section("a"):get("c"),
      configuration:get("A:List:0"),
      configuration:section("A:LIST"):get("1"),
    })
    expect.absent(configuration:get("A"))
    expect.absent(configuration:section("missing"):get("B"))
    expect.absent(configuration:connection_string("cosmos"))
  end)

  it("reads the environment, where two underscores nest", function()
    assert.equal(
      "from-env\tsecret\tnil\n",
      shell.check(
        "APP_Storage__DatabaseId=from-env app_ConnectionStrings__Cosmos=secret Other=1 "
          .. shell.script([[
      local tributary = require("tributary")
      local configuration = tributary.configuration({ Storage = { DatabaseId = "first" } }, tributary.environment("APP_"))
      print(configuration:get("Storage:DatabaseId"), configuration:connection_string("cosmos"), configuration:get("Other"))
    ]])
      )
    )
  end)

  for way, contents in pairs({
    ["as it is"] = CLEAN,
    ["with a byte-order mark and CRLF"] = "\239\187\191" .. CLEAN:gsub("\n", "\r\n"),
    ["with comments"] = "// top\n"
      .. CLEAN:gsub('"Storage"', '/* "a" */ "Storage"')
      .. "// no last line break",
    ["with trailing commas"] = CLEAN:gsub("50 }", '50, }, "Hosts": ["a",],'),
    ["with a quoted number in camel case"] = CLEAN:gsub(
      '"QueryBatchSize": 50',
      '"queryBatchSize": "50"'
    ),
    ["with flat names"] = CLEAN:gsub(
      '"Storage": { "DatabaseId": "é%-db",',
      '"Storage:DatabaseId": "\\u00e9-db", "Storage": {'
    ),
    ["with 50.0 for 50"] = CLEAN:gsub("50 }", "50.0 }"),
    ["as UTF-16"] = "\255\254" .. encoded("UTF-16LE"),
    ["as big-endian UTF-16"] = "\254\255" .. encoded("UTF-16BE"),
  }) do
    it("reads an appsettings.json " .. way, function()
      local configuration = assert(from_file(contents))
      local options = bind(configuration:section("Storage"))
      assert.same({ "é-db", "50" }, { options.database_id, tostring(options.query_batch_size) })
      assert.matches("^AccountEndpoint", configuration:connection_string("cosmos"))
    end)
  end

  it("means what it means to .NET", function()
    for text, expected in pairs({
      ['{/* a **/"A":1,/* b */"B":2}'] = { A = "1", B = "2" },
      ['{// a\r"A":1,\r"B":2}'] = { A = "1", B = "2" },
      ['{"S":{"A":1},"S":{"B":2}}'] = { ["S:A"] = "1", ["S:B"] = "2" },
      ['{"A":99999999999999999999,"B":1.50,"b":1.50}'] = { A = "99999999999999999999", B = "1.50" },
      ['{"A\\u0000B":"\\ud83d\\ude00\\/"}'] = { ["A\0B"] = "😀/" },
      ["{'A':'it\\'s \"x\"','B':True,\"C\":\"a\tb\"}"] = {
        A = 'it\'s "x"',
        B = "true",
        C = "a\tb",
      },
    }) do
      for name, value in pairs(expected) do
        assert.equal(value, assert(from_file(text)):get(name))
      end
    end
  end)

  it("is refused by name where it is ambiguous", function()
    expect.failure("configuration", "'a' is given twice", from_file('{"A":1,"a":2}'))
    expect.failure("configuration", "'S:A' is given twice", from_file('{"S:A":1,"S":{"A":2}}'))
    expect.failure(
      "configuration",
      "also given as 'A'",
      tributary.configuration({ A = 1, a = 2 }):get("a")
    )
    expect.failure(
      "configuration",
      "32 MiB",
      from_file(('{"%s":[%s]}'):format(("n"):rep(1e6), ("1,"):rep(1e6)))
    )
  end)

  it("has App Service's connection strings beside it in the environment", function()
    local script = shell.script([[
      local settings = require("tributary").configuration(require("tributary").environment())
      io.write(settings:connection_string("cosmos"), settings:connection_string("other"))]])
    assert.equal("ab", shell.check("CUSTOMCONNSTR_cosmos=a docdbconnstr_Other=b " .. script))
  end)

  it("names the file and the line of what does not parse, and none of its text", function()
    local failure = expect.failure(
      "configuration",
      "appsettings.json: line 3:",
      from_file((CLEAN:gsub('"QueryBatchSize":', "oops")))
    )
    assert.not_matches("AAAA", failure.message)
    expect.failure("configuration", "ends early", from_file(CLEAN:sub(1, -4)))
    expect.failure("configuration", "not a JSON object", from_file("[]"))
    expect.failure("configuration", "empty", from_file(""))
    expect.failure("configuration", "no byte-order mark", from_file(encoded("UTF-16LE")))
    expect.failure(
      "configuration",
      "4 MiB",
      tributary.configuration(tributary.json_file("/dev/zero"))
    )
  end)

  it("names a value that is not UTF-8, and reads the others", function()
    local configuration = assert(from_file(encoded("LATIN1")))
    assert.equal("50", configuration:get("Storage:QueryBatchSize"))
    expect.failure(
      "configuration",
      "save its source as UTF-8",
      configuration:get("Storage:DatabaseId")
    )
    expect.raised("configuration", "'DatabaseId' in ", function()
      bind(configuration:section("Storage"))
    end)
  end)

  it("passes over a missing file only if it is optional", function()
    local missing = shell.folder() .. "/missing.json"
    expect.failure("configuration", missing, tributary.configuration(tributary.json_file(missing)))
    assert(tributary.configuration(tributary.json_file(missing, { optional = true })))
    expect.failure(
      "configuration",
      "directory",
      tributary.configuration(tributary.json_file(shell.folder(), { optional = true }))
    )
  end)

  it(
    "binds option names without regard to case or underscores, the later source winning",
    function()
      local options = bind(
        tributary.configuration(
          { database_id = "first", QUERY_BATCH_SIZE = " -1 " },
          { DatabaseID = " later", containerid = 2024 }
        )
      )
      assert.same(
        { " later", "2024", -1 },
        { options.database_id, options.container_id, options.query_batch_size }
      )
    end
  )

  it("binds alike in a locale where I is not the capital of i", function()
    assert.equal("db", fixtures.in_turkish(bind, { DATABASE_ID = "db" }).database_id)
  end)

  it("logs and ignores an unknown key", function()
    local logger, lines = fixtures.logger()
    assert.equal("mississippi", bind({ Database = { a = 1, b = 2 } }, logger).database_id)
    assert.same(
      { "warn: the configuration key 'Database' is not a snapshot option, and was ignored" },
      lines
    )
  end)

  it("raises for a value that cannot bind, or is given twice", function()
    for _, source in ipairs({
      { QueryBatchSize = "1e2" },
      { QueryBatchSize = "1.000" },
      { QueryBatchSize = 1.5 },
      { QueryBatchSize = "" },
      { QueryBatchSize = "4294967297" },
      { DatabaseId = { "a" } },
      { DatabaseId = "a", database_id = "b" },
    }) do
      expect.raised("configuration", "", function()
        bind(source)
      end)
    end
  end)
end)
