local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")
local tributary = require("tributary")
local untyped = require("tributary.state.untyped")

local must = terminal.must

---@param found tributary.Inspection
---@param key any
local function write_state(found, key)
  if found.damage then
    error(found.damage.message, 0)
  end
  terminal.write(
    found.bytes or error(("not_found: %s has a header, and no state yet"):format(tostring(key)), 0)
  )
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, key = stores:open(arguments.store), arguments.key
  if arguments.backup then
    if arguments.header or (key.version or 0) ~= 0 then
      error(
        "--backup prints an earlier state of a stream: it has no header, and no version but 0",
        0
      )
    end
    local stream = key.version and key.stream or key
    local backup = must(untyped.backup(store, stream, arguments.backup, stores:options()))
    if backup.time ~= arguments.backup then
      terminal.complain("this is the backup of " .. times.show(backup.time))
    end
    local current = must(untyped.inspect(store, stream:at(0), stores:options()))
    if current.schema and current.schema ~= backup.schema then
      terminal.complain(
        ("it has schema %d, and the state %d: to put it back, give --schema"):format(
          backup.schema,
          current.schema
        )
      )
    end
    return write_state(backup, key)
  end

  local envelope = must((key.version and store.read or store.latest)(store, key, stores:options()))
  if not envelope then
    error("not_found: there is no snapshot of " .. tostring(key), 0)
  elseif arguments.header then
    terminal.say(must(tributary.json.encode(must(untyped.header(envelope)))))
  elseif arguments.state then
    write_state(must(untyped.inspect(store, envelope.key, stores:options())), key)
  else
    terminal.write(envelope.data)
  end
end
