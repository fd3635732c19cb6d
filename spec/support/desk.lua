-- Runs the `tributary` command against a gateway, or against SQLite files.
local assert = require("luassert")
local shell = require("spec.support.shell")
local tributary = require("tributary")

return function(gateway)
  local desk, hosts = {}, {}

  require("busted").after_each(function()
    while hosts[1] do
      table.remove(hosts):stop()
    end
  end)

  -- `prelude` is Lua code that runs in the command's process, before the command.
  function desk.command_after(prelude, ...)
    local variable = "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string
    return shell.command("env", variable, shell.lua, "-e", prelude, "lua/bin/tributary", ...)
  end

  function desk.command(...)
    return desk.command_after("", ...)
  end

  function desk.line_exits(status, line)
    local output, actual = shell.run(line)
    assert.equal(status, actual, output)
    assert.not_matches("traceback", output)
    return output
  end

  function desk.exits(status, ...)
    return desk.line_exits(status, desk.command(...))
  end

  function desk.new_file()
    return "sqlite:" .. shell.folder() .. "/store.db"
  end

  function desk.exists(address)
    return select(2, shell.run(shell.command("test", "-e", address:match(":(.*)")))) == 0
  end

  -- Creates the store if need be. Its host stops after the spec.
  function desk.open(address, types)
    local options = { connection_string = gateway.connection_string, types = types }
    local host = assert(tributary.open(address, options))
    hosts[#hosts + 1] = host
    return host.services:get("snapshot_storage_provider"), host
  end

  return desk
end
