-- `backups` and `restore`.
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")
local untyped = require("tributary.state.untyped")

local must = terminal.must

local backups = {}

---@param arguments table
---@param stores tributary.cli.Stores
function backups.list(arguments, stores)
  local rows = { { "TIME", "AGE" } }
  for _, time in
    ipairs(must(untyped.backups(stores:open(arguments.store), arguments.stream, stores:options())))
  do
    rows[#rows + 1] = { times.show(time), times.age(time) }
  end
  terminal.table(rows)
end

---@param arguments table
---@param stores tributary.cli.Stores
function backups.restore(arguments, stores)
  local store, stream, time = stores:open(arguments.store), arguments.stream, arguments.time
  local what = ("%s to its backup of %s"):format(tostring(stream), times.show(time))
  if arguments.yes then
    must(untyped.restore(store, stream, time, stores:options()))
    terminal.say(("Restored %s."):format(what))
  elseif tables.find(must(untyped.backups(store, stream, stores:options())), time) then
    terminal.say(("Would restore %s. Add --yes to do it."):format(what))
  else
    error("not_found: there is no backup of " .. times.show(time), 0)
  end
end

return backups
