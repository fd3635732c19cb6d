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

---@param found tributary.Inspection
local function warn_if_damaged(found)
  if found.damage and not found.header then
    desk.warn_of_header(say, found)
  end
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
  local found = must(untyped.inspect(store, key, stores:options()))
  local what = ("%s to its backup of %s:"):format(tostring(stream), times.show(backup.time))
  if not arguments.yes then
    desk.show(say, "Would restore " .. what, found, backup)
    warn_if_damaged(found)
    desk.warn_if_held(say, found)
    return say(
      ("Add --yes to do it, with the time %s to be sure of this backup."):format(
        times.show(backup.time)
      )
    )
  end
  local outcome = must(untyped.restore(store, key, found, backup, stores:options()))
  ---@cast outcome tributary.Replaced
  desk.show(say, "Restored " .. what, outcome.old, outcome.new)
  warn_if_damaged(outcome.old)
  desk.warn_of_indexes(say, outcome)
  desk.offer_undo(say, outcome)
end

return backups
