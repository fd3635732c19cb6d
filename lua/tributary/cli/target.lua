-- Where `copy` and `import` write. Every write is create-only or under an etag, so either can be
-- interrupted and run again.
local desk = require("tributary.cli.desk")
local failures = require("tributary.support.failure")
local following = require("tributary.cli.following")
local headers = require("tributary.record.header")
local newer = require("tributary.cli.newer")
local CopyLog = require("tributary.change.copy_log")
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")
local untyped = require("tributary.state.untyped")

---@alias tributary.cli.Outcome "copied"|"present"|"replaced"|"differing"|"newer"

---@class tributary.cli.Target
---@field private arguments table
---@field private stores tributary.cli.Stores
---@field private store tributary.Store? nil in a dry run, if it does not exist yet
---@field private counts table<tributary.cli.Outcome, integer>
---@field private spared table<string, string> by key, why the target's snapshot counts as newer
---@field private copy_log tributary.CopyLog? with --follow
local Target = {}
Target.__index = Target

---Creates the store if it is missing, unless this is a dry run.
---@param arguments table
---@param stores tributary.cli.Stores
---@param address tributary.cli.Address
---@return tributary.cli.Target
function Target.open(arguments, stores, address)
  local store, failure = stores:try_open(
    address,
    { connection_name = arguments.to_connection, create = not arguments.dry_run }
  )
  if failure and not (arguments.dry_run and failure.code == "not_found") then
    error(failure.message, 0)
  elseif failure then
    terminal.say("Would create the target.")
  end
  return setmetatable({
    arguments = arguments,
    stores = stores,
    store = store,
    counts = { copied = 0, present = 0, replaced = 0, differing = 0, newer = 0 },
    spared = {},
  }, Target)
end

---@param a tributary.Envelope
---@param b tributary.Envelope
---@return boolean
local function are_same(a, b)
  return a.data == b.data
    and a.data_content_type == b.data_content_type
    and a.data_size_bytes == b.data_size_bytes
end

---With --follow, who wrote what the target has. A frame whose last write is one of the source's needs
---no receipt.
---@private
---@param existing tributary.Envelope? nil if it is corrupt
---@param envelope tributary.Envelope
---@return "own"|"changed"|nil origin nil if it is not known
function Target:origin(existing, envelope)
  if not (self.copy_log and existing) then
    return nil
  end
  local origin = self.copy_log:origin(existing)
  local there = origin ~= "own" and untyped.header(existing)
  local is_ancestor = there
    and there.life
    and headers.fate(untyped.header(envelope), there) == "applied"
  return is_ancestor and "own" or origin
end

---The only write over something that the target has.
---@private
---@param found tributary.Inspection
---@param envelope tributary.Envelope
---@return "replaced"? outcome, tributary.Failure? failure
function Target:replace(found, envelope)
  local store = self.store --[[@as tributary.Store]]
  local _, _, failure = untyped.overwrite(
    store,
    envelope.key,
    found,
    envelope,
    self.stores:options(),
    function(current)
      if current.bytes ~= found.bytes and not self.arguments.yes then
        return failures.new(
          "precondition_failed",
          "a server has just saved it at the target; --yes replaces it even so"
        )
      end
    end
  )
  return not failure and "replaced" or nil, failure
end

---The lease and the trades in such a copy are the source's, so nobody here is asked to let go.
---@private
---@param existing tributary.Envelope
---@param envelope tributary.Envelope
---@return "replaced"? outcome, tributary.Failure? failure, boolean? has_lost_race
function Target:replace_own(existing, envelope)
  local outcome, failure = self:replace({ etag = existing.etag }, envelope)
  return outcome, failure, failure and failure.code == "precondition_failed"
end

---@private
---@param existing tributary.Envelope? nil if it is corrupt
---@param envelope tributary.Envelope which differs from it
---@param is_incremental boolean?
---@return tributary.cli.Outcome? outcome, tributary.Failure? failure, boolean? has_lost_race
function Target:resolve(existing, envelope, is_incremental)
  local arguments, name = self.arguments, tostring(envelope.key)
  local origin = self:origin(existing, envelope)
  if existing and origin == "own" then
    return self:replace_own(existing, envelope)
  end
  -- What an earlier line of the file has had to spare did not come from that file.
  local trusts_times = not is_incremental or self.spared[name] ~= nil
  local evidence = origin == "changed" and "it has been written there since it was copied"
    or existing
      and (arguments.overwrite or arguments.follow)
      and newer(existing, envelope, trusts_times)
  if evidence and not arguments.yes then
    self.spared[name] = evidence
    return "newer"
  elseif not (arguments.overwrite or arguments.yes) then
    terminal.complain(name .. ": it differs at the target; --overwrite replaces it")
    return "differing"
  end
  local old = existing and untyped.inspect_envelope(existing) or { etag = "*" }
  if not arguments.dry_run then
    return self:replace(old, envelope)
  end
  desk.show(
    terminal.say,
    name .. ": it would be replaced",
    existing and old or {},
    untyped.inspect_envelope(envelope)
  )
  desk.warn_of_header(terminal.say, old)
  return "replaced"
end

---@private
---@param envelope tributary.Envelope
---@param is_incremental boolean?
---@return tributary.cli.Outcome? outcome, tributary.Failure? failure, boolean? has_lost_race
function Target:write(envelope, is_incremental)
  local stores, store = self.stores, self.store
  local key = envelope.key --[[@as tributary.SnapshotKey]]
  local refusal, _
  if not store then
    return "copied"
  elseif not self.arguments.dry_run then
    _, _, refusal = untyped.create(store, key, envelope, stores:options())
    if not refusal or (refusal.code ~= "conflict" and refusal.code ~= "outcome_unknown") then
      return not refusal and "copied" or nil, refusal
    end
  end

  local existing, _, damage = store:read(key, stores:options())
  if existing and are_same(existing, envelope) then
    return refusal and refusal.code == "outcome_unknown" and "copied" or "present"
  elseif not existing and (not damage or damage.code ~= "corrupt") then
    local failure = damage or refusal
    return not failure and "copied" or nil, failure
  end
  return self:resolve(existing or nil, envelope, is_incremental)
end

---A snapshot that is spared is not reported yet: a later line of an import may be just what the
---target has, as when the import is run again.
---@private
---@param name string
---@param outcome tributary.cli.Outcome?
---@param failure tributary.Failure?
function Target:count(name, outcome, failure)
  if not outcome then
    self.stores:pass_over(name, failure --[[@as tributary.Failure]])
  elseif outcome ~= "newer" then
    self.spared[name], self.counts[outcome] = nil, self.counts[outcome] + 1
  end
end

---@param envelope tributary.Envelope with its key
---@param is_incremental? boolean it is meant to go over what an earlier export put there
function Target:take(envelope, is_incremental)
  self:count(tostring(envelope.key), self:write(envelope, is_incremental))
end

---Comes before `take_changes`.
---@param source tributary.Store
function Target:load_copy_log(source)
  self.copy_log = following.insist(function()
    local store = self.store --[[@as tributary.Store]]
    return CopyLog.load(source, self.arguments.filter, store, self.stores:options())
  end)
end

---@param envelopes tributary.Envelope[] of which the last for each key is its latest
function Target:take_changes(envelopes)
  local copy_log, latest = self.copy_log, {} --[[@cast copy_log -nil]]
  for _, envelope in ipairs(envelopes) do
    latest[tostring(envelope.key)] = envelope
  end
  envelopes = tables.filter(envelopes, function(envelope)
    return latest[tostring(envelope.key)] == envelope
  end)
  following.insist(function()
    return copy_log:intend(envelopes)
  end)
  local position = 0
  self.stores:side_by_side(function()
    position = position + 1
    return envelopes[position]
  end, function(envelope)
    local outcome, failure = following.patiently(function()
      return self:write(envelope)
    end)
    self:count(tostring(envelope.key), outcome, failure)
    if outcome and outcome ~= "differing" and outcome ~= "newer" then
      copy_log:confirm(envelope)
    else
      copy_log:withdraw(envelope)
    end
  end)
  self:report_spared()
end

---A copy that is complete leaves nothing of its own at the target. Any other will be run again.
function Target:discard_copy_log_if_complete()
  if self.counts.differing + self.counts.newer + self.stores.faults == 0 then
    following.insist(function()
      return self.copy_log:discard()
    end)
  end
end

---@return string
function Target:tally()
  local counts = self.counts
  return ("%d copied, %d already there, %d replaced, %d differing, %d failed"):format(
    counts.copied,
    counts.present,
    counts.replaced,
    counts.differing + counts.newer,
    self.stores.faults
  )
end

function Target:report_spared()
  for _, name in ipairs(tables.sorted_keys(self.spared)) do
    terminal.complain(("%s: it is newer at the target: %s"):format(name, self.spared[name]))
    self.spared[name], self.counts.newer = nil, self.counts.newer + 1
  end
end

---Runs `work`, and says what came of it.
---@param work fun(): integer? how many snapshots vanished at the source
---@return boolean is_complete
function Target:fill(work)
  local arguments, counts, returned, vanished = self.arguments, self.counts, pcall(work)
  if not returned and (arguments.dry_run or terminal.is_interrupt(vanished)) then
    error(vanished, 0)
  elseif not returned then
    local done = terminal.plural(counts.copied + counts.present + counts.replaced, "snapshot")
    local advice = ("%s were done: run the %s again to go on"):format(done, arguments.command)
    error(tostring(vanished) .. ". " .. advice, 0)
  end
  self:report_spared()
  terminal.say(
    ("%s%s%s"):format(
      arguments.dry_run and "Nothing was written. It would end with " or "",
      self:tally(),
      (vanished or 0) > 0 and (", %d vanished meanwhile"):format(vanished) or ""
    )
  )
  if counts.newer > 0 then
    terminal.say(
      ("Left %s alone. If the source and the target are the right way round, add --yes."):format(
        terminal.plural(counts.newer, "newer snapshot")
      )
    )
  end
  return counts.differing + counts.newer == 0
end

return Target
