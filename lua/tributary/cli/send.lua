-- `send`: a message for the game's `on_message`, which changes a player who stays online.
local desk = require("tributary.cli.desk")
local terminal = require("tributary.cli.terminal")
local untyped = require("tributary.state.untyped")

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, id = stores:open(arguments.store), arguments.operation_id
  local key, sight = desk.find(stores, store, arguments.key)
  if not sight.header and sight.damage then
    error(sight.damage.message, 0)
  elseif not sight.header or key.version ~= 0 then
    error(tostring(key) .. " has never had a lease, so no game would read the message", 0)
  end
  terminal.must(untyped.send(store, key, arguments.message.value, id, stores:options()))
  terminal.say(
    sight.header.lease and "Sent. Its holder gets it at its next check."
      or "Sent. It waits until a server acquires the entity."
  )
end
