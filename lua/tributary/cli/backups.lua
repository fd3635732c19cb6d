-- `backups` and `restore`.
local desk = require("tributary.cli.desk")
local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")
local untyped = require("tributary.state.untyped")

local must, say = terminal.must, terminal.say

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
  local store, stream = stores:open(arguments.store), arguments.stream
  local key, backup =
    stream:at(0), must(untyped.backup(store, stream, arguments.time, stores:options()))
  if backup.damage then
    error(backup.damage.message, 0)
  end
  local sight = must(untyped.look(store, key, stores:options()))
  local what = ("%s to its backup of %s:"):format(tostring(stream), times.show(backup.time))
  if not arguments.yes then
    desk.show(say, "Would restore " .. what, sight, backup)
    desk.warn_if_held(say, sight)
    return say("Add --yes to do it.")
  end
  local outcome = must(untyped.restore(store, key, sight, backup, stores:options()))
  ---@cast outcome tributary.Outcome
  desk.show(say, "Restored " .. what, outcome.old, outcome.new)
  desk.offer_undo(say, outcome)
end

return backups
