-- What the commands that change one record share: finding it, and saying what they do to it.
local differences = require("tributary.cli.differences")
local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")
local untyped = require("tributary.state.untyped")

local must = terminal.must

local desk = {}

---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param key any a snapshot key; or a stream key, for its latest snapshot
---@return tributary.SnapshotKey key, tributary.Inspection found
function desk.find(stores, store, key)
  if not key.version then
    local versions = must(store:versions(key, stores:options()))
    key = key:at(versions[#versions] or 0)
  end
  local found = must(untyped.inspect(store, key, stores:options()))
  if not found.etag then
    error("not_found: there is no snapshot of " .. tostring(key.stream), 0)
  elseif untyped.backups_owner(key.stream) then
    error("that stream holds backups: name the state's own", 0)
  end
  return key, found
end

---@param say fun(line: string)
---@param heading string
---@param old tributary.Inspection
---@param new tributary.Inspection
function desk.show(say, heading, old, new)
  say(heading)
  for _, line in ipairs(differences(old, new)) do
    say(line)
  end
end

---@param say fun(line: string)
---@param found tributary.Inspection
function desk.warn_if_held(say, found)
  if found.header and found.header.lease then
    say(
      "A server holds it, and is first asked to save and let go. The game may end the player's session."
    )
  end
end

---@param found tributary.Inspection
---@return string? words for what its header holds that a player would miss
function desk.belongings(found)
  local header, parts = found.header or {}, {}
  parts[#parts + 1] = header.lease and "held by a server"
  parts[#parts + 1] = (header.pending or header.marks) and "in a trade"
  parts[#parts + 1] = header.mail and terminal.plural(#header.mail, "waiting message")
  parts[#parts + 1] = header.operations and terminal.plural(#header.operations, "remembered id")
  return parts[1] and table.concat(parts, ", ")
end

---@param say fun(line: string)
---@param found tributary.Inspection
function desk.warn_of_header(say, found)
  if found.damage and not found.header then
    say("Its header is damaged, so its waiting messages and its latest remembered ids are lost.")
  elseif desk.belongings(found) then
    say(("Its header is replaced too (%s)."):format(desk.belongings(found)))
  end
end

---@param say fun(line: string)
---@param outcome tributary.Replaced
function desk.warn_of_indexes(say, outcome)
  if outcome.old.indexed and not outcome.new.indexed then
    say("It is in no index until the game saves it, or calls reindex.")
  end
end

---@param say fun(line: string)
---@param outcome tributary.Replaced
function desk.offer_undo(say, outcome)
  if outcome.undo then
    say(("To undo it, restore the backup of %s."):format(times.show(outcome.undo)))
  elseif outcome.old.damage then
    say("It cannot be undone, since what it replaced was damaged.")
  end
end

return desk
