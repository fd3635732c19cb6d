-- `prune`, `delete` and `erase`.
local desk = require("tributary.cli.desk")
local survey = require("tributary.cli.survey")
local tables = require("tributary.support.tables")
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

---Each gives the versions that it removed, or without --yes would; or how many those are.
---@type table<string, fun(arguments: table, stores: tributary.cli.Stores, store: tributary.Store, summary: tributary.cli.Summary): any, string?, tributary.Failure?>
local actions = {}

function actions.prune(arguments, stores, store, summary)
  if summary.snapshots <= arguments.keep_last and not untyped.is_server_record(summary.stream) then
    return 0
  end
  local options = stores:listing_options({
    keep_last = arguments.keep_last,
    older_than = arguments.older_than,
    dry_run = not arguments.yes,
  })
  local doomed, message, failure =
    untyped.prune(store, summary.stream:at(summary.version), arguments.keep_every, options)
  for _, version in ipairs(summary.is_from_dotnet and doomed or {}) do
    if version % DOTNET_MODULUS == 0 then
      stores:say_once(
        ".NET rebuilds a missing version from the multiple of 100 below it, and this removes some of those: --keep-every 100 keeps them"
      )
    end
  end
  return doomed, message, failure
end

function actions.erase(arguments, stores, store, summary)
  return (arguments.yes and untyped.erase or store.versions)(
    store,
    summary.stream,
    stores:listing_options()
  )
end

---Each snapshot is removed under its etag, so that a state which is saved meanwhile stays.
function actions.delete(arguments, stores, store, summary)
  if not arguments.older_than then
    return actions.erase(arguments, stores, store, summary)
  elseif os.time() - summary.modified_at < arguments.older_than then
    return 0
  end
  local entries, versions = survey.snapshots(stores, store, summary.stream), {}
  for _, entry in ipairs(entries) do
    if not entry.modified_at or os.time() - entry.modified_at < arguments.older_than then
      return 0
    end
  end
  for position, entry in ipairs(entries) do
    local removed, message, failure =
      untyped.delete_if_idle(store, entry, not arguments.yes, stores:options())
    if failure then
      return nil, message, failure
    elseif not removed then
      terminal.complain(summary.key .. ": it stays, since a server holds it or has just written it")
      return versions
    end
    versions[position] = entry.key.version
  end
  return versions
end

---An `--except` with a typing mistake would spare nothing.
---@param arguments table
---@param stores tributary.cli.Stores
---@param store tributary.Store
local function check_exceptions(arguments, stores, store)
  for _, name in ipairs(arguments.except) do
    if not store:keys({ snapshot_storage_name = name }, stores:listing_options()):each()() then
      error(("--except %s: no stream in the store has that storage name"):format(name), 0)
    end
  end
end

---The streams that pass the filters, and the backups of each, whatever the filters say of those.
---@param arguments table
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@return tributary.cli.Summary[]
local function streams_to_erase(arguments, stores, store)
  check_exceptions(arguments, stores, store)
  local hash, spared = arguments.filter.reducers_hash, tables.set_of(arguments.except)
  arguments.filter.reducers_hash = nil
  local summaries = tables.filter(survey.streams(stores, store), function(summary)
    local own = summary.stream.reducers_hash
    return not spared[summary.stream.snapshot_storage_name]
      and (not hash or own == hash or own == hash .. untyped.BACKUPS_SUFFIX)
  end)
  if not summaries[1] then -- a mistyped id must not look like an erasure
    error("nothing was erased: " .. stores.NO_MATCH, 0)
  end
  -- A holder may make its first backup while this runs.
  for _, summary in ipairs(arguments.yes and tables.merge(summaries) or {}) do
    local stream = not untyped.backups_owner(summary.stream)
      and untyped.backups_stream(summary.stream)
    if stream and summary.version == 0 and not tables.find(summaries, tostring(stream), "key") then
      table.insert(summaries, { stream = stream, key = tostring(stream) })
    end
  end
  return summaries
end

---@class tributary.cli.Tally
---@field snapshots integer
---@field streams integer
---@field removed table<string, true> the keys of those streams

---Works on the streams side by side, and says what came of each in their order.
---@param arguments table
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param summaries tributary.cli.Summary[]
---@param tally tributary.cli.Tally
local function remove(arguments, stores, store, summaries, tally)
  local taken, shown, lines = 0, 0, {}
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
    tally.snapshots, tally.streams = tally.snapshots + count, tally.streams + math.min(count, 1)
    tally.removed[summary.key] = count > 0 or nil
    local line = count > 0
      and ("%s: %s%s"):format(
        summary.key,
        plural(count, "snapshot"),
        arguments.yes and "" or " (" .. sketch(result) .. ")"
      )
    if line and arguments.command == "erase" and not arguments.yes and summary.version == 0 then
      local belongings = desk.belongings(
        terminal.must(untyped.inspect(store, summary.stream:at(0), stores:options()))
      )
      line = line .. (belongings and "; " .. belongings or "")
    end
    lines[position] = line
    while lines[shown + 1] ~= nil do
      shown = shown + 1
      if lines[shown] then
        terminal.say(lines[shown])
      end
    end
  end)
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, tally = stores:open(arguments.store), { snapshots = 0, streams = 0, removed = {} }
  local summaries = arguments.command == "erase" and streams_to_erase(arguments, stores, store)
    or survey.streams(stores, store)
  local listed, backups = {}, {}
  local others = tables.filter(summaries, function(summary)
    listed[summary.key] = true
    backups[#backups + 1] = untyped.backups_owner(summary.stream) and summary or nil
    return not untyped.backups_owner(summary.stream)
  end)
  remove(arguments, stores, store, others, tally)
  -- Backups go after their state, whose holder could make another; and stay with one that is in use.
  remove(
    arguments,
    stores,
    store,
    tables.filter(backups, function(summary)
      local owner = untyped.backups_owner(summary.stream)
      return not arguments.older_than or not listed[owner] or tally.removed[owner]
    end),
    tally
  )
  local ending = arguments.yes and "Removed %s from %s."
    or "Would remove %s from %s. Add --yes to do it."
  terminal.say(ending:format(plural(tally.snapshots, "snapshot"), plural(tally.streams, "stream")))
end
