-- Reads every snapshot of a store that is in use, for `copy` and `export`.
local CopyLog = require("tributary.change.copy_log")
local terminal = require("tributary.cli.terminal")

---@param stores tributary.cli.Stores
---@param store tributary.Store
---@return fun(done: integer)
local function progress_of(stores, store)
  if not terminal.shows_progress() then
    return function() end
  end
  local total = 0
  for _ in stores:entries(store) do
    total = total + 1
  end
  return terminal.progress_bar(total)
end

---A writer may save a new version, and prune the one that was listed. The stream's latest then takes
---its place, or the whole stream would be missed.
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param take fun(envelope: tributary.Envelope)
---@return integer vanished
return function(stores, store, take)
  local show_progress, done, vanished = progress_of(stores, store), 0, 0
  stores:side_by_side(stores:entries(store), function(entry)
    local envelope, _, failure = store:read(entry.key, stores:options())
    if not envelope and not failure then
      vanished = vanished + 1
      envelope, _, failure = store:latest(entry.key.stream, stores:options())
    end
    if failure then
      stores:pass_over(tostring(entry.key), failure)
    elseif envelope and not CopyLog.is_one(entry.key.stream) then
      take(envelope)
    end
    done = done + 1
    show_progress(done)
  end)
  terminal.clear_progress()
  return vanished
end
