-- A line for each snapshot, and a last one that counts them: so a file that is cut anywhere shows it.
local core = require("tributary.core")
local read_all = require("tributary.cli.source")
local terminal = require("tributary.cli.terminal")

---@param fields table
local function write_line(fields)
  local line = terminal.must(core.json.encode(fields))
  -- Only short text can hold a control character, and escaping the payload too would be slow.
  local payload, rest = line:match('^({"data":"[^"]*")(.*)$')
  terminal.write((payload or "") .. terminal.escape(rest or line) .. "\n")
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local count = 0
  local vanished = read_all(stores, stores:open(arguments.store), function(envelope)
    count = count + 1
    write_line({
      data = core.to_base64(envelope.data),
      data_content_type = envelope.data_content_type,
      data_size_bytes = envelope.data_size_bytes,
      key = tostring(envelope.key),
      modified_at = envelope.modified_at,
    })
  end)
  write_line({ snapshots = count })
  if vanished > 0 then
    terminal.complain(terminal.plural(vanished, "snapshot") .. " vanished meanwhile")
  end
end
