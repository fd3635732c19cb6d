-- Refuses a command line with a flag that would have no effect: whoever gave it expects one.
local conditions = require("tributary.cli.conditions")

local flags = {}

---argparse would take the last of a repeated option, and drop the others.
---@param parser table with all of its commands
function flags.refuse_repeats(parser)
  for _, command in ipairs(parser._commands) do
    for _, option in ipairs(command._options) do
      option:overwrite(false)
    end
  end
end

---@param address tributary.cli.Address?
---@return boolean
local function is_cosmos(address)
  return address ~= nil and address.path == nil
end

---@param arguments table
---@return string? problem
local function connection_problem(arguments)
  local first, second = is_cosmos(arguments.store or arguments.from), is_cosmos(arguments.to)
  if arguments.to_connection and not second then
    return "--to-connection is for a cosmos: target"
  end
  for _, name in ipairs({ "connection", "to_connection", "config", "ca_file" }) do
    local flag = "--" .. name:gsub("_", "-")
    if arguments[name] and not (first or second) then
      return flag .. " is for a cosmos: store"
    elseif arguments[name] and name:find("connection") and not arguments.config then
      return flag .. " names an entry of a --config file, and none was given"
    end
  end
  if arguments.connection and arguments.to_connection and not first then
    return "--connection and --to-connection both name the target's account"
  end
end

---@param arguments table of `copy` or `import`
---@return string? problem
local function target_problem(arguments)
  local from, to = arguments.from, arguments.to or arguments.store
  if arguments.follow and arguments.dry_run then
    return "--follow excludes --dry-run"
  elseif arguments.until_quiet and not arguments.follow then
    return "--until-quiet is for --follow, and that was not given"
  elseif arguments.yes and not (arguments.overwrite or arguments.follow) then
    return "--yes lets --overwrite replace newer snapshots, and --overwrite was not given"
  elseif to.path == ":memory:" then
    return "sqlite::memory: would be gone when the command ends"
  elseif
    from
    and from.path == to.path
    and from.database_id == to.database_id
    and from.container_id == to.container_id
    and not arguments.to_connection
  then
    return "the source and the target are the same store"
  end
end

---@param arguments table of `find`
---@return string? problem
local function search_problem(arguments)
  if arguments.descending and not arguments.order_by then
    return "--descending is for --order-by, and that was not given"
  elseif arguments.count and (arguments.order_by or arguments.limit or arguments.json) then
    return "--count excludes --order-by, --limit and --json"
  end
  return (select(2, conditions.combine(arguments.where)))
end

---@param arguments table as the parser gave them
---@return string? problem
function flags.problem(arguments)
  local command = arguments.command
  if command == "list" and arguments.stream and arguments.filter then
    return "give a stream key or filters, not both"
  end
  return connection_problem(arguments)
    or (command == "copy" or command == "import") and target_problem(arguments)
    or command == "find" and search_problem(arguments)
    or nil
end

return flags
