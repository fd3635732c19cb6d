local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")
local untyped = require("tributary.state.untyped")

local must = terminal.must

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, key = stores:open(arguments.store), arguments.key
  local envelope = must((key.version and store.read or store.latest)(store, key, stores:options()))
  if not envelope then
    error("not_found: there is no snapshot of " .. tostring(key), 0)
  elseif arguments.header then
    terminal.say(must(tributary.json.encode(must(untyped.header(store, envelope)))))
  elseif arguments.state then
    terminal.write(
      must(untyped.state(store, envelope.key, stores:options()))
        or error(("not_found: %s has a header, and no state yet"):format(tostring(key)), 0)
    )
  else
    terminal.write(envelope.data)
  end
end
