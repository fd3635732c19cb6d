-- The `tributary` command. It stands on the library's public API alone.
local parser = require("tributary.cli.parser")
local Stores = require("tributary.cli.stores")
local terminal = require("tributary.cli.terminal")

local FAILED, MISUSED, INTERRUPTED = 1, 2, 130

---@type table<string, fun(arguments: table, stores: tributary.cli.Stores): boolean> true if all went well
local COMMANDS = {
  check = require("tributary.cli.check"),
  copy = require("tributary.cli.copy"),
  delete = require("tributary.cli.remove"),
  get = require("tributary.cli.get"),
  list = require("tributary.cli.list"),
  prune = require("tributary.cli.remove"),
}

---@param words string[]
---@return integer status
return function(words)
  local understood, arguments = parser:pparse(words)
  if not understood then
    -- The parser quotes a word that it does not know, and that may be a connection string.
    terminal.complain(arguments:gsub("'[^']*=[^']*'", "'...'") .. " (see tributary --help)")
    return MISUSED
  end
  local stores = Stores.new(arguments)
  local returned, result = pcall(function()
    local succeeded = COMMANDS[arguments.command](arguments, stores)
    terminal.flush()
    return succeeded
  end)
  stores:close()
  if returned then
    return result and 0 or FAILED
  end
  local interrupted = tostring(result):find("interrupted!$")
  terminal.complain(interrupted and "interrupted" or tostring(result))
  return interrupted and INTERRUPTED or FAILED
end
