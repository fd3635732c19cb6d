local core = require("tributary.core")
local desk = require("tributary.cli.desk")
local failures = require("tributary.support.failure")
local terminal = require("tributary.cli.terminal")
local untyped = require("tributary.state.untyped")

local must = terminal.must

-- A state that is stored compressed can be this large.
local MOST_BYTES = core.frame.MAX_STATE_BYTES

---@param arguments table
---@return string
local function read_input(arguments)
  local data = must(io.stdin:read(MOST_BYTES + 1)) or ""
  if #data > MOST_BYTES then
    error("too_large: a payload is at most about 1.5 MB, or 64 MiB if it is stored compressed", 0)
  elseif data == "" and not arguments.allow_empty then
    error("standard input was empty; --allow-empty stores that", 0)
  end
  return data
end

---A game that stores JSON could not load its player again.
---@param found tributary.Inspection
---@param data string
local function refuse_to_break(found, data)
  local nearest = { numbers = "nearest" }
  local _, problem = core.json.decode(data, nearest)
  if problem and found.header and found.bytes and core.json.decode(found.bytes, nearest) ~= nil then
    error("the state is JSON, and standard input is not: " .. problem, 0)
  end
end

---@param arguments table
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param found tributary.Inspection
---@param envelope tributary.Envelope
---@return string etag
local function replace(arguments, stores, store, found, envelope)
  local data, key = envelope.data, envelope.key --[[@as tributary.SnapshotKey]]
  local function check(current)
    local is_changed = current.bytes ~= found.bytes or not current.etag
    local is_migrated = current.schema ~= found.schema and not arguments.schema
    if is_migrated or arguments.if_match and arguments.if_match ~= "*" and is_changed then
      return failures.new(
        "precondition_failed",
        "a server has changed the state meanwhile: get it again"
      )
    end
  end
  if core.frame.is_one(data) then
    return must(
      untyped.overwrite(store, key, found, envelope, stores:options({ backs_up = true }), check)
    )
  end
  local options =
    stores:options({ content_type = arguments.content_type, schema = arguments.schema })
  local outcome = must(untyped.replace_state(store, key, found, options, function(current)
    local refusal = check(current)
    return not refusal and data or nil, refusal
  end))
  ---@cast outcome tributary.Replaced
  if outcome.old.bytes ~= found.bytes then
    desk.show(
      terminal.note,
      "It had been saved meanwhile, so this changed:",
      outcome.old,
      outcome.new
    )
  end
  desk.warn_of_indexes(terminal.note, outcome)
  desk.offer_undo(terminal.note, outcome)
  return outcome.new.etag
end

---A state is version 0. Another beside it would hide it from `get`, and never reach the game.
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param key any a snapshot key; or a stream key, for its state
---@return tributary.SnapshotKey
local function place_of(stores, store, key)
  if not key.version then
    local versions = must(store:versions(key, stores:options()))
    if (versions[#versions] or 0) ~= 0 then
      error("that stream has a history: give a key with a version", 0)
    end
    return key:at(0)
  elseif
    key.version > 0 and must(untyped.inspect(store, key.stream:at(0), stores:options())).is_state
  then
    error("that stream holds a state, which is version 0: give its stream key", 0)
  end
  return key
end

---@param arguments table
---@param found tributary.Inspection
local function require_leave(arguments, found)
  local etag = arguments.if_match
  if etag and (not found.etag or etag ~= "*" and found.etag ~= "*" and found.etag ~= etag) then
    error("precondition_failed: the etag is stale: the snapshot has changed or was deleted", 0)
  elseif found.etag and not (etag or arguments.overwrite) then
    error(
      "conflict: it exists; replace it with --if-match and the etag from list --long, or with --overwrite",
      0
    )
  end
end

---Standard output has only the etag, so what changes goes to standard error.
---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, data = stores:open(arguments.store), read_input(arguments)
  local key, is_frame = place_of(stores, store, arguments.key), core.frame.is_one(data)
  local envelope, new = untyped.envelope(key, data, arguments.content_type)
  local found = must(untyped.inspect(store, key, stores:options()))
  require_leave(arguments, found)
  if new.damage then
    error("standard input is a damaged frame: " .. new.damage.message, 0)
  elseif arguments.content_type and (is_frame or found.header) then
    error("--content-type does not apply to a frame", 0)
  elseif arguments.schema and (is_frame or not found.etag) then
    error("--schema is for a bare state that replaces another", 0)
  elseif not found.etag then
    return terminal.say(
      arguments.dry_run and "Would create it."
        or must(untyped.create(store, key, envelope, stores:options()))
    )
  end

  new.schema = new.schema or arguments.schema or found.schema
  local has_same_type = (arguments.content_type or found.content_type) == found.content_type
  if not is_frame and data == found.bytes and new.schema == found.schema and has_same_type then
    terminal.note("Nothing changes: that is the stored state.")
    return terminal.say(found.etag)
  elseif not is_frame then
    refuse_to_break(found, data)
  end
  local say = arguments.dry_run and terminal.say or terminal.note
  desk.show(
    say,
    (arguments.dry_run and "Would replace %s:" or "Replacing %s:"):format(tostring(key)),
    found,
    new
  )
  if is_frame or found.damage and not found.header then
    desk.warn_of_header(say, found)
  elseif (found.schema or 1) > 1 and not arguments.schema then
    say(("It is taken to be of schema %d. For an older state, give --schema."):format(found.schema))
  end
  desk.warn_if_held(say, found)
  if not arguments.dry_run then
    terminal.say(replace(arguments, stores, store, found, envelope))
  end
end
