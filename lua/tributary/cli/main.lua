-- The `tributary` command.
local backups = require("tributary.cli.backups")
local parser = require("tributary.cli.parser")
local Stores = require("tributary.cli.stores")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local FAILED, MISUSED, INTERRUPTED = 1, 2, 130

---@type table<string, fun(arguments: table, stores: tributary.cli.Stores): boolean?> false if it failed
local COMMANDS = {
  backups = backups.list,
  check = require("tributary.cli.check"),
  copy = require("tributary.cli.copy"),
  delete = require("tributary.cli.remove"),
  edit = require("tributary.cli.edit"),
  erase = require("tributary.cli.remove"),
  export = require("tributary.cli.export"),
  get = require("tributary.cli.get"),
  import = require("tributary.cli.import"),
  list = require("tributary.cli.list"),
  prune = require("tributary.cli.remove"),
  put = require("tributary.cli.put"),
  restore = backups.restore,
  send = require("tributary.cli.send"),
}

---@param words string[]
---@return integer status
return function(words)
  -- The parser would take it after a command too, where it looks like a filter.
  if words[1] == "--version" then
    terminal.say("tributary " .. tributary._VERSION)
    return 0
  end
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
    return result ~= false and stores.faults == 0 and 0 or FAILED
  end
  local interrupted = terminal.is_interrupt(result)
  terminal.complain(interrupted and "interrupted" or tostring(result))
  return interrupted and INTERRUPTED or FAILED
end
