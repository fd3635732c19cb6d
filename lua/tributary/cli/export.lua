-- A line for each snapshot, and a last one that counts them: so a file that is cut anywhere shows it.
local core = require("tributary.core")
local read_all = require("tributary.cli.source")
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")

-- Keeps the last line short enough for `import` to read.
local MOST_PROBLEMS = 100

---@param fields table
local function write_line(fields)
  local line = terminal.must(core.json.encode(fields))
  -- Only short text can hold a control character, and escaping the payload too would be slow.
  local payload, rest = line:match('^({"data":"[^"]*")(.*)$')
  terminal.write((payload or "") .. terminal.escape(rest or line) .. "\n")
end

---@param count integer
---@param stores tributary.cli.Stores
local function write_closing(count, stores)
  local problems = tables.filter(stores.reported, function(_, position)
    return position <= MOST_PROBLEMS
  end)
  write_line({
    snapshots = count,
    missing = problems[1] and stores.faults,
    problems = problems[1] and problems,
  })
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, count = stores:open(arguments.store), 0
  stores:require_match(store)
  local vanished = read_all(stores, store, function(envelope)
    count = count + 1
    write_line({
      data = core.to_base64(envelope.data),
      data_content_type = envelope.data_content_type,
      data_size_bytes = envelope.data_size_bytes,
      incremental = arguments.since and true,
      key = tostring(envelope.key),
      modified_at = envelope.modified_at,
    })
  end)
  write_closing(count, stores)
  if vanished > 0 then
    terminal.complain(terminal.plural(vanished, "snapshot") .. " vanished meanwhile")
  end
end
