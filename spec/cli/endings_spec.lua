local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")

-- Each prelude makes something happen at one exact moment of the command.
local CTRL_C = [[
  local uv = require("luv")
  local function ctrl_c() uv.kill(uv.os_getpid(), "sigint") end
]]
local WHILE_LOADING = CTRL_C
  .. [[
  table.insert(package.searchers or package.loaders, 1, function(name)
    if name == %q then ctrl_c() end
  end)]]
local AROUND = CTRL_C
  .. [[
  local host = require("tributary").open("sqlite::memory:")
  local Host, Store = getmetatable(host), getmetatable(host.services:get("snapshot_storage_provider"))
  host:stop()
  local stop, delete_all = Host.stop, Store.delete_all
]]

describe("the command's end", function()
  local desk = require("spec.support.desk")(fixtures.gateway())
  local STREAMS = 300
  local file, store

  before_each(function()
    file = desk.new_file()
    store = desk.open(file)
    for number = 1, STREAMS do
      fixtures.fill(store, fixtures.stream(("x"):rep(400) .. number), 1, 2)
    end
  end)

  local function is_interrupted(prelude, ...)
    local line = desk.command_after(prelude, ...) .. " >/dev/null"
    assert.equal("tributary: interrupted\n", desk.line_exits(130, line))
  end

  for _, name in ipairs({ "tributary.core", "tributary.cli.parser", "tributary.sqlite.core" }) do
    it("is 130, with nothing done, after Ctrl-C while it loads " .. name, function()
      is_interrupted(WHILE_LOADING:format(name), "delete", file, "--yes")
      assert.equal(STREAMS, #store:streams():all())
    end)
  end

  it("begins no further stream after Ctrl-C on SQLite", function()
    is_interrupted(AROUND .. [[
      local count = 0
      function Store.delete_all(...)
        local removed = delete_all(...)
        count = count + 1
        if count == 5 then ctrl_c() end
        return removed
      end]], "delete", file, "--yes")
    assert.equal(STREAMS - 5, #store:streams():all())
  end)

  it("still closes its target after Ctrl-C while it closes", function()
    local copy = desk.new_file()
    is_interrupted(AROUND .. [[
      local sent
      function Host.stop(...)
        sent = sent or ctrl_c() or true
        local stopped = stop(...)
        io.open(arg[3]:sub(8) .. ".closed", "w"):close()
        return stopped
      end]], "copy", file, copy)
    assert.is_true(desk.exists(copy .. ".closed"))
    assert.equal("", shell.read(copy:sub(8) .. "-wal"))
  end)

  it("is 1, and names the store, if that fails to close", function()
    local copy = desk.new_file()
    local prelude = AROUND
      .. [[function Host.stop(...) stop(...) return nil, "unavailable: the disk is full" end]]
    assert.matches(
      copy:sub(8) .. " was not closed properly: unavailable: the disk is full",
      desk.line_exits(1, desk.command_after(prelude, "copy", file, copy)),
      1,
      true
    )
  end)

  local function into_head(...)
    return shell.check(("{ %s; echo $? >&2; } | head -1 >/dev/null"):format(desk.command(...)))
  end

  it("comes only after a change is finished, if its reader leaves", function()
    assert.equal("0\n", into_head("prune", file, "--yes"))
    assert.equal(STREAMS, #store:keys():all())
  end)

  it("is quiet, and no success, if the reader of an export leaves", function()
    assert.equal("141\n", into_head("export", file))
  end)
end)
