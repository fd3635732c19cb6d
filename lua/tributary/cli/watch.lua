-- A line of JSON for each change.
local core = require("tributary.core")
local following = require("tributary.cli.following")
local key_parts = require("tributary.support.key_parts")
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")
local untyped = require("tributary.state.untyped")

---@param row table
---@return string
local function line_of(row)
  local found = untyped.inspect_envelope(row)
  local bytes = found.bytes or row.data
  local fields = tables.merge(key_parts.of(row.key.stream), {
    key = tostring(row.key),
    version = row.key.version,
    sequence = row.sequence,
    modified_at = row.modified_at,
  })
  fields.state = core.json.decode(bytes)
  local line = fields.state ~= nil and core.json.encode(fields)
  if line then
    return line
  end
  fields.state, fields.data = nil, core.to_base64(bytes)
  return terminal.must(core.json.encode(fields))
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, has_begun = stores:open(arguments.store), false
  following.run(arguments, stores, store, { from = arguments.since or "now" }, function(rows)
    if not has_begun then
      has_begun = true
      terminal.note("Watching for changes.")
    end
    for _, row in ipairs(rows) do
      terminal.say(line_of(row))
    end
  end)
end
