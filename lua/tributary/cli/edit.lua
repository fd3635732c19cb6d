-- `edit`: changes some fields of a state, as its holder has left it.
local desk = require("tributary.cli.desk")
local failures = require("tributary.support.failure")
local fields = require("tributary.cli.fields")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")
local untyped = require("tributary.state.untyped")

local json, must, say = tributary.json, terminal.must, terminal.say

---@param found tributary.Inspection
---@param edits tributary.cli.Edit[]
---@return string|false|nil bytes false if they change nothing
---@return tributary.Failure? failure
local function edited(found, edits)
  if not found.bytes then
    return nil, found.damage or failures.new("not_found", "it has no state yet")
  end
  local state, problem = json.decode(found.bytes)
  if state == nil then
    return nil, failures.new("invalid_operation", "its state cannot be edited as JSON: " .. problem)
  end
  local before = json.encode(state)
  for _, edit in ipairs(edits) do
    problem = fields.apply(state, edit)
    if problem then
      return nil, failures.new("argument", problem)
    end
  end
  local bytes, _, failure = json.encode(state)
  return bytes ~= before and bytes, failure
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local edits = arguments.edits or error("give --set PATH=JSON or --remove PATH", 0)
  local store = stores:open(arguments.store)
  local key, found = desk.find(stores, store, arguments.key)
  local is_held = found.header and found.header.lease
  -- A holder's next save may have what the stored state lacks, so only that one's verdict is final.
  local bytes, failure = edited(found, edits)
  if failure and not (is_held and arguments.yes) then
    error(failure.message, 0)
  elseif not arguments.yes then
    desk.show(
      say,
      ("Would edit %s:"):format(tostring(key)),
      found,
      { bytes = bytes or found.bytes }
    )
    desk.warn_if_held(say, found)
    return say("Add --yes to do it.")
  end
  local outcome = must(untyped.replace_state(store, key, found, stores:options(), function(current)
    return edited(current, edits)
  end))
  if not outcome then
    return say("Nothing changes: the state already has those values.")
  end
  desk.show(say, ("Edited %s:"):format(tostring(key)), outcome.old, outcome.new)
  desk.warn_of_indexes(say, outcome)
  desk.offer_undo(say, outcome)
end
