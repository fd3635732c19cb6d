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
---@param sight tributary.Sight
---@param data string
local function refuse_to_break(sight, data)
  local nearest = { numbers = "nearest" }
  local _, problem = core.json.decode(data, nearest)
  if problem and sight.header and sight.bytes and core.json.decode(sight.bytes, nearest) ~= nil then
    error("the state is JSON, and standard input is not: " .. problem, 0)
  end
end

---@param arguments table
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param sight tributary.Sight
---@param envelope tributary.Envelope
---@return string etag
local function replace(arguments, stores, store, sight, envelope)
  local key, data = arguments.key, envelope.data
  local function check(current)
    local is_changed = current.bytes ~= sight.bytes or not current.etag
    if arguments.if_match and arguments.if_match ~= "*" and is_changed then
      return failures.new(
        "precondition_failed",
        "the state has changed since that etag: get it again"
      )
    end
  end
  if core.frame.is_one(data) then
    return must(untyped.overwrite(store, key, sight, envelope, stores:options(), check))
  end
  local options = stores:options({ content_type = arguments.content_type })
  local outcome = must(untyped.replace_state(store, key, sight, options, function(current)
    local refusal = check(current)
    return not refusal and data or nil, refusal
  end))
  ---@cast outcome tributary.Outcome
  if outcome.old.bytes ~= sight.bytes then
    desk.show(
      terminal.note,
      "It had been saved meanwhile, so this changed:",
      outcome.old,
      outcome.new
    )
  end
  desk.offer_undo(terminal.note, outcome)
  return outcome.new.etag
end

---Standard output has only the etag, so what changes goes to standard error.
---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, key, data = stores:open(arguments.store), arguments.key, read_input(arguments)
  local envelope, new = untyped.envelope(store, key, data, arguments.content_type)
  local sight = must(untyped.look(store, key, stores:options()))
  if
    arguments.if_match
    and (
      not sight.etag
      or arguments.if_match ~= "*" and sight.etag ~= "*" and sight.etag ~= arguments.if_match
    )
  then
    error("precondition_failed: the etag is stale: the snapshot has changed or was deleted", 0)
  elseif sight.etag and not (arguments.if_match or arguments.overwrite) then
    error(
      "conflict: it exists; replace it with --if-match and the etag from list --long, or with --overwrite",
      0
    )
  elseif not sight.etag then
    return terminal.say(
      arguments.dry_run and "Would create it."
        or must(untyped.create(store, key, envelope, stores:options()))
    )
  end

  if not core.frame.is_one(data) then
    if sight.header and arguments.content_type then
      error("--content-type does not apply to the state of a frame", 0)
    elseif
      data == sight.bytes and (arguments.content_type or sight.content_type) == sight.content_type
    then
      terminal.note("Nothing changes: that is the stored state.")
      return terminal.say(sight.etag)
    end
    refuse_to_break(sight, data)
  end
  local say = arguments.dry_run and terminal.say or terminal.note
  desk.show(
    say,
    (arguments.dry_run and "Would replace %s:" or "Replacing %s:"):format(tostring(key)),
    sight,
    new
  )
  if core.frame.is_one(data) or sight.damage and not sight.header then
    say("The header is replaced too, with its messages and remembered ids.")
  end
  desk.warn_if_held(say, sight)
  if not arguments.dry_run then
    terminal.say(replace(arguments, stores, store, sight, envelope))
  end
end
