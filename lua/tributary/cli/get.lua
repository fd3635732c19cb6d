local terminal = require("tributary.cli.terminal")

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local store, key = stores:open(arguments.store), arguments.key
  local envelope =
    terminal.must((key.version and store.read or store.latest)(store, key, stores:options()))
  if not envelope then
    error("not_found: there is no snapshot of " .. tostring(key), 0)
  end
  terminal.write(envelope.data)
  return true
end
