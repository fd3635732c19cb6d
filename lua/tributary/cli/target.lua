-- Where `copy` and `import` write. Every write is create-only or under an etag, so either can be
-- interrupted and run again.
local terminal = require("tributary.cli.terminal")

---@class tributary.cli.Target
---@field private stores tributary.cli.Stores
---@field private store tributary.Store
---@field private overwrite boolean?
---@field private counts table<string, integer>
local Target = {}
Target.__index = Target

---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param overwrite boolean?
---@return tributary.cli.Target
function Target.new(stores, store, overwrite)
  local counts = { copied = 0, present = 0, replaced = 0, differing = 0 }
  return setmetatable(
    { stores = stores, store = store, overwrite = overwrite, counts = counts },
    Target
  )
end

---@param a tributary.Envelope
---@param b tributary.Envelope
---@return boolean
local function are_same(a, b)
  return a.data == b.data
    and a.data_content_type == b.data_content_type
    and a.data_size_bytes == b.data_size_bytes
end

---@private
---@param envelope tributary.Envelope
---@return "copied"|"present"|"replaced"|"differing"|nil outcome, tributary.Failure? failure
function Target:write(envelope)
  local stores, store = self.stores, self.store
  local key = envelope.key --[[@as tributary.SnapshotKey]]
  local _, _, refusal = store:write(key, envelope, stores:options({ if_absent = true }))
  if not refusal or (refusal.code ~= "conflict" and refusal.code ~= "outcome_unknown") then
    return not refusal and "copied" or nil, refusal
  end

  local existing, _, damage = store:read(key, stores:options())
  if existing and are_same(existing, envelope) then
    return refusal.code == "conflict" and "present" or "copied"
  elseif not existing and (not damage or damage.code ~= "corrupt") then
    return nil, damage or refusal
  elseif not self.overwrite then
    return "differing"
  end
  local _, _, failure =
    store:write(key, envelope, stores:options({ if_match = existing and existing.etag or "*" }))
  return not failure and "replaced" or nil, failure
end

---@param envelope tributary.Envelope with its key
function Target:take(envelope)
  local outcome, failure = self:write(envelope)
  if not outcome then
    return self.stores:pass_over(tostring(envelope.key), failure --[[@as tributary.Failure]])
  elseif outcome == "differing" then
    terminal.complain(
      tostring(envelope.key) .. ": it differs at the target; --overwrite replaces it"
    )
  end
  self.counts[outcome] = self.counts[outcome] + 1
end

---Runs `work`, and says what came of it.
---@param command string
---@param work fun(): integer? how many snapshots vanished at the source
---@return boolean none_differs
function Target:fill(command, work)
  local counts, returned, vanished = self.counts, pcall(work)
  if not returned and terminal.is_interrupt(vanished) then
    error(vanished, 0)
  elseif not returned then
    local done = terminal.plural(counts.copied + counts.present + counts.replaced, "snapshot")
    error(
      ("%s. %s were done: run the %s again to go on"):format(tostring(vanished), done, command),
      0
    )
  end
  terminal.say(
    ("%d copied, %d already there, %d replaced, %d differing, %d failed%s"):format(
      counts.copied,
      counts.present,
      counts.replaced,
      counts.differing,
      self.stores.faults,
      (vanished or 0) > 0 and (", %d vanished meanwhile"):format(vanished) or ""
    )
  )
  return counts.differing == 0
end

return Target
