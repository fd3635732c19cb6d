-- `prune`, `delete` and `erase`.
local survey = require("tributary.cli.survey")
local terminal = require("tributary.cli.terminal")
local untyped = require("tributary.state.untyped")

local plural = terminal.plural

local VERSIONS_SHOWN = 8
local DOTNET_MODULUS = 100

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

---Each gives how many were removed; without --yes, the versions that would be.
---@type table<string, fun(arguments: table, stores: tributary.cli.Stores, store: tributary.Store, summary: tributary.cli.Summary): any, string?, tributary.Failure?>
local actions = {}

function actions.prune(arguments, stores, store, summary)
  local function prune(dry_run)
    return store:prune(
      summary.stream,
      arguments.keep_every,
      stores:listing_options({
        keep_last = arguments.keep_last,
        older_than = arguments.older_than,
        dry_run = dry_run,
      })
    )
  end
  local doomed = summary.is_from_dotnet and prune(true) or nil
  for _, version in
    ipairs(doomed or {} --[=[@as integer[]]=])
  do
    if version % DOTNET_MODULUS == 0 then
      stores:say_once(
        ".NET rebuilds a missing version from the multiple of 100 below it, and this removes some of those: --keep-every 100 keeps them"
      )
    end
  end
  if doomed and not arguments.yes then
    return doomed
  end
  return prune(not arguments.yes)
end

---Each is removed under its etag, so that a state which is saved meanwhile stays.
local function delete_if_old(arguments, stores, store, summary)
  local entries, versions = survey.snapshots(stores, store, summary.stream), {}
  for position, entry in ipairs(entries) do
    if not entry.modified_at or os.time() - entry.modified_at < arguments.older_than then
      return arguments.yes and 0 or {}
    end
    versions[position] = entry.key.version
  end
  local removed = 0
  for _, entry in ipairs(arguments.yes and entries or {}) do
    local count, message, failure =
      store:delete(entry.key, stores:options({ if_match = entry.etag }))
    if failure then
      return failure.code == "precondition_failed" and removed or nil, message, failure
    end
    removed = removed + count
  end
  return arguments.yes and removed or versions
end

function actions.delete(arguments, stores, store, summary)
  if not arguments.older_than then
    return (arguments.yes and store.delete_all or store.versions)(
      store,
      summary.stream,
      stores:listing_options()
    )
  elseif os.time() - summary.modified_at < arguments.older_than then
    return arguments.yes and 0 or {}
  end
  return delete_if_old(arguments, stores, store, summary)
end

function actions.erase(arguments, stores, store, summary)
  return (arguments.yes and untyped.erase or store.versions)(
    store,
    summary.stream,
    stores:listing_options()
  )
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, snapshots, streams = stores:open(arguments.store), 0, 0
  local summaries, taken, shown, lines = survey.streams(stores, store), 0, 0, {}

  local function next_position()
    taken = taken + 1
    return summaries[taken] and taken
  end
  stores:side_by_side(next_position, function(position)
    local summary = summaries[position]
    local result, _, failure = actions[arguments.command](arguments, stores, store, summary)
    if not result then
      stores:pass_over(summary.key, failure --[[@as tributary.Failure]])
    end
    local count = type(result) == "table" and #result or result or 0
    snapshots, streams = snapshots + count, streams + math.min(count, 1)
    lines[position] = count > 0
      and ("%s: %s%s"):format(
        summary.key,
        plural(count, "snapshot"),
        arguments.yes and "" or " (" .. sketch(result) .. ")"
      )
    while lines[shown + 1] ~= nil do
      shown = shown + 1
      if lines[shown] then
        terminal.say(lines[shown])
      end
    end
  end)
  local ending = arguments.yes and "Removed %s from %s."
    or "Would remove %s from %s. Add --yes to do it."
  terminal.say(ending:format(plural(snapshots, "snapshot"), plural(streams, "stream")))
end
