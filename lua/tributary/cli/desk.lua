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
---@return tributary.SnapshotKey key, tributary.Sight sight
function desk.find(stores, store, key)
  local found = key.version and key or nil
  if not found then
    local versions = must(store:versions(key, stores:options()))
    found = key:at(versions[#versions] or 0)
  end
  local sight = must(untyped.look(store, found, stores:options()))
  if not sight.etag then
    error("not_found: there is no snapshot of " .. tostring(key), 0)
  end
  return found, sight
end

---@param say fun(line: string)
---@param heading string
---@param old tributary.Sight
---@param new tributary.Sight
function desk.show(say, heading, old, new)
  say(heading)
  for _, line in ipairs(differences(old, new)) do
    say(line)
  end
end

---@param say fun(line: string)
---@param sight tributary.Sight
function desk.warn_if_held(say, sight)
  if sight.header and sight.header.lease then
    say(
      "A server holds it, and is first asked to save and let go. The game may end the player's session."
    )
  end
end

---@param say fun(line: string)
---@param outcome tributary.Outcome
function desk.offer_undo(say, outcome)
  if outcome.undo then
    say(("To undo it, restore the backup of %s."):format(times.show(outcome.undo)))
  end
end

return desk
