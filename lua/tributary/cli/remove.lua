-- `prune` and `delete`.
local terminal = require("tributary.cli.terminal")

local must, plural = terminal.must, terminal.plural

local VERSIONS_SHOWN = 8

---@param versions integer[]
---@return string
local function sketch(versions)
  local shown = {}
  for position = 1, math.min(#versions, VERSIONS_SHOWN) do
    shown[position] = ("%d"):format(versions[position])
  end
  if #versions > VERSIONS_SHOWN then
    shown[VERSIONS_SHOWN] = ("... %d"):format(versions[#versions])
  end
  return table.concat(shown, ", ")
end

---@return any result how many were removed; without --yes, the versions that would be
local function remove(arguments, stores, store, stream)
  if arguments.command == "prune" then
    return must(
      store:prune(
        stream,
        arguments.keep_every,
        stores:options({ keep_last = arguments.keep_last, dry_run = not arguments.yes })
      )
    )
  end
  return must(
    (arguments.yes and store.delete_all or store.versions)(store, stream, stores:options())
  )
end

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local store, snapshots, streams = stores:open(arguments.store), 0, 0
  for _, stream in ipairs(stores:streams(store)) do
    local result = remove(arguments, stores, store, stream)
    local count = arguments.yes and result or #result
    if count > 0 then
      snapshots, streams = snapshots + count, streams + 1
      terminal.say(
        ("%s: %s%s"):format(
          tostring(stream),
          plural(count, "snapshot"),
          arguments.yes and "" or " (" .. sketch(result) .. ")"
        )
      )
    end
  end
  local summary = arguments.yes and "Removed %s from %s."
    or "Would remove %s from %s. Add --yes to do it."
  terminal.say(summary:format(plural(snapshots, "snapshot"), plural(streams, "stream")))
  return true
end
