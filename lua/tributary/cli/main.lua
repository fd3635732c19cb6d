-- The `tributary` command.
local backups = require("tributary.cli.backups")
local core = require("tributary.core")
local flags = require("tributary.cli.flags")
local parser = require("tributary.cli.parser")
local Stores = require("tributary.cli.stores")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local FAILED, MISUSED, INTERRUPTED, UNREAD = 1, 2, 130, 141

-- Their output is their result, so they stop when nobody reads it.
local PRINTERS = {
  backups = true,
  export = true,
  find = true,
  get = true,
  list = true,
  usage = true,
  watch = true,
}

---@type table<string, fun(arguments: table, stores: tributary.cli.Stores): boolean?> false if it failed
local COMMANDS = {
  backups = backups.list,
  check = require("tributary.cli.check"),
  copy = require("tributary.cli.copy"),
  delete = require("tributary.cli.remove"),
  edit = require("tributary.cli.edit"),
  erase = require("tributary.cli.remove"),
  export = require("tributary.cli.export"),
  find = require("tributary.cli.find"),
  get = require("tributary.cli.get"),
  import = require("tributary.cli.import"),
  list = require("tributary.cli.list"),
  prune = require("tributary.cli.remove"),
  put = require("tributary.cli.put"),
  restore = backups.restore,
  send = require("tributary.cli.send"),
  usage = require("tributary.cli.usage"),
  watch = require("tributary.cli.watch"),
}

flags.refuse_repeats(parser)

---@param problem string
---@return integer status
local function refuse(problem)
  local wrong, tip = problem:match("^(.*)\n(Did you mean [^\n]*%?)$")
  -- The parser quotes a word that it does not know, and that may be a connection string.
  terminal.complain((wrong or problem):gsub("'[^']*=[^']*'", "'...'") .. " (see tributary --help)")
  if tip then
    terminal.complain(tip)
  end
  return MISUSED
end

---@param words string[]
---@return integer status
local function run(words)
  -- The parser would take it after a command too, where it looks like a filter.
  if words[1] == "--version" and not words[2] then
    terminal.say("tributary " .. tributary._VERSION)
    return 0
  end
  local understood, arguments = parser:pparse(words)
  local problem = not understood and arguments or flags.problem(arguments)
  if problem then
    return refuse(problem)
  elseif PRINTERS[arguments.command] then
    terminal.need_reader()
  end
  local stores = Stores.new(arguments)
  local returned, result = core.interruptible(function()
    terminal.stop_if_interrupted()
    local succeeded = COMMANDS[arguments.command](arguments, stores)
    terminal.flush()
    return succeeded
  end)
  stores:close()
  if returned then
    return result ~= false and stores.faults == 0 and 0 or FAILED
  end
  if result == terminal.NO_READER then
    return UNREAD
  elseif not core.is_interrupted() then
    terminal.complain(tostring(result))
  end
  return FAILED
end

---The caller has called `core.catch_signals`.
---@param words string[]
---@return integer status
return function(words)
  local status = run(words)
  if core.is_interrupted() then
    terminal.complain("interrupted")
    return INTERRUPTED
  end
  return status
end
