-- `send`: a message for the game's `on_message`, which changes a player who stays online.
local desk = require("tributary.cli.desk")
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")
local untyped = require("tributary.state.untyped")

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, id = stores:open(arguments.store), arguments.operation_id
  local key, found = desk.find(stores, store, arguments.key)
  if not found.header and found.damage then
    error(found.damage.message, 0)
  elseif not found.header or key.version ~= 0 then
    error(
      tostring(key)
        .. " is not stored as a type with leases stores its state, so no game would read the message",
      0
    )
  end
  local header = found.header --[[@as tributary.Header]]
  if id and (tables.find(header.mail, id, "operation_id") or tables.find(header.received, id)) then
    return terminal.say("A message with that id has already been sent, so this one was not.")
  end
  terminal.must(untyped.send(store, key, arguments.message.value, id, stores:options()))
  terminal.say(
    found.header.lease and "Sent. Its holder gets it at its next check."
      or "Sent. It waits until a server acquires the entity, which only a type with leases does."
  )
end
