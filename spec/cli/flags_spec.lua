local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")

describe("the command line #once", function()
  local gateway = fixtures.gateway()
  local desk = require("spec.support.desk")(gateway)
  local COSMOS, stream = "cosmos:db/saves", fixtures.stream()

  it("refuses --connection without --config, and leaves the variable's account alone", function()
    local store = desk.open(COSMOS)
    fixtures.fill(store, stream, 1, 2)
    assert.matches(
      "%-%-config",
      desk.exits(2, "delete", COSMOS, "--connection", "staging", "--yes")
    )
    assert.same({ 1, 2 }, store:versions(stream))
  end)

  it("refuses every flag that would have no effect, before it touches a store", function()
    local file, other = desk.new_file(), desk.new_file()
    for line, words in pairs({
      ["list FILE --config c"] = "--config is for a cosmos: store",
      ["check FILE --ca-file c"] = "--ca-file is for a cosmos: store",
      ["copy FILE OTHER --config c --connection a"] = "--connection is for a cosmos: store",
      ["list COSMOS --connection cosmos"] = "none was given",
      ["copy FILE COSMOS --to-connection a"] = "none was given",
      ["copy COSMOS FILE --config c --to-connection a"] = "for a cosmos: target",
      ["copy FILE COSMOS --config c --connection a --to-connection b"] = "both name the target's",
      ["list COSMOS --config c --connection a --connection b"] = "'--connection' must be used",
      ["prune FILE --keep-last 9 --keep-last 1 --yes"] = "'--keep-last' must be used",
      ["export FILE --since 1h --since 2h"] = "'--since' must be used",
      ["list FILE --timeout 1 --timeout 2"] = "'--timeout' must be used",
      ["list FILE a|b|c|d --entity e"] = "not both",
      ["copy FILE OTHER --yes"] = "--overwrite was not given",
      ["import FILE - --overwrite --yes --dry-run"] = "can not be used together",
      ["copy COSMOS COSMOS"] = "the same store",
      ["copy FILE sqlite::memory:"] = "would be gone",
      ["--version delete FILE"] = "unknown option",
    }) do
      local given = {}
      for word in line:gmatch("%S+") do
        given[#given + 1] = ({ FILE = file, OTHER = other, COSMOS = COSMOS })[word] or word
      end
      assert.matches(words, desk.exits(2, require("pl.utils").unpack(given)), 1, true)
    end
    assert.same({ {}, false, false }, { gateway:requests(), desk.exists(file), desk.exists(other) })
  end)

  it("lets --connection name a copy's only Cosmos store", function()
    local file = desk.new_file()
    fixtures.fill(desk.open(file), stream, 1, 2)
    local config =
      shell.file(('{"ConnectionStrings":{"a":"%s"}}'):format(gateway.connection_string))
    desk.exits(1, "copy", file, COSMOS, "--config", config, "--connection", "b")
    assert.matches(
      "^2 copied",
      desk.exits(0, "copy", file, COSMOS, "--config", config, "--connection", "a")
    )
  end)

  it("puts a tip on a line of its own, and escapes the user's line breaks", function()
    assert.matches(
      "^tributary: unknown option[^\n\\]*\ntributary: Did you mean '%-%-keep%-last'%?\n$",
      desk.exits(2, "prune", COSMOS, "--keeplast", "2")
    )
    assert.matches("^[^\n]*a\\u000ab[^\n]*\n$", desk.exits(2, "prune", COSMOS, "--a\nb"))
  end)
end)
