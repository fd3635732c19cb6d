-- Where `copy` and `import` write. Every write is create-only or under an etag, so either can be
-- interrupted and run again.
local desk = require("tributary.cli.desk")
local failures = require("tributary.support.failure")
local following = require("tributary.cli.following")
local headers = require("tributary.record.header")
local newer = require("tributary.cli.newer")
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
---@field private opened_at integer
---@field private longest_delay integer with --follow, from reading a change to having written it
local Target = {}
Target.__index = Target

local CLOCK_SLACK_SECONDS = 2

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
    opened_at = os.time(),
    longest_delay = 0,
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

---With --follow, whether this run may have written `existing`. Its time is then that of the copy, which
---can be later than the source's next change: but by no more than a change has taken to get here.
---@private
---@param existing tributary.Envelope?
---@param envelope tributary.Envelope
---@return boolean
function Target:may_be_own(existing, envelope)
  local time = self.arguments.follow and existing and existing.modified_at
  return time
      and time >= self.opened_at - CLOCK_SLACK_SECONDS
      and time <= (envelope.modified_at or 0) + self.longest_delay + CLOCK_SLACK_SECONDS
    or false
end

---A record that is further behind than its source remembers counts too.
---@param there tributary.Header?
---@param here tributary.Header?
---@return boolean
local function is_ancestor(there, here)
  if not (there and here and there.life and there.life == here.life) then
    return false
  end
  local fate = headers.fate(here, there)
  return fate == "applied" or fate == "unknown"
end

---The only write over something that the target has.
---@private
---@param existing tributary.Envelope? nil if it is corrupt
---@param envelope tributary.Envelope
---@return "replaced"? outcome, tributary.Failure? failure
function Target:replace(existing, envelope)
  local store = self.store --[[@as tributary.Store]]
  local found = existing and untyped.inspect_envelope(store, existing) or { etag = "*" }
  -- The lease and the trades in this run's own copy are the source's. No server here would answer for
  -- them, and settling a trade would change the copies of its other records.
  if
    self:may_be_own(existing, envelope)
    and is_ancestor(found.header, untyped.header(store, envelope))
  then
    found = { etag = found.etag }
  end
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

---@private
---@param existing tributary.Envelope? nil if it is corrupt
---@param envelope tributary.Envelope which differs from it
---@param is_incremental boolean?
---@return tributary.cli.Outcome? outcome, tributary.Failure? failure
function Target:resolve(existing, envelope, is_incremental)
  local arguments, name = self.arguments, tostring(envelope.key)
  if not (arguments.overwrite or arguments.follow) then
    terminal.complain(name .. ": it differs at the target; --overwrite replaces it")
    return "differing"
  end
  -- What an earlier line of the file has had to spare did not come from that file.
  local trusts_times = not (is_incremental or self:may_be_own(existing, envelope))
    or self.spared[name] ~= nil
  local evidence = existing and newer(self.store, existing, envelope, trusts_times)
  if evidence and not arguments.yes then
    self.spared[name] = evidence
    return "newer"
  elseif arguments.dry_run then
    local store = self.store --[[@as tributary.Store]]
    local old = existing and untyped.inspect_envelope(store, existing) or {}
    desk.show(
      terminal.say,
      name .. ": it would be replaced",
      old,
      untyped.inspect_envelope(store, envelope)
    )
    desk.warn_of_header(terminal.say, old)
    return "replaced"
  end
  return self:replace(existing, envelope)
end

---@private
---@param envelope tributary.Envelope
---@param is_incremental boolean?
---@return tributary.cli.Outcome? outcome, tributary.Failure? failure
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

---@param envelope tributary.Envelope from the source's feed
---@param read_at integer
function Target:take_change(envelope, read_at)
  self:count(
    tostring(envelope.key),
    following.patiently(function()
      return self:write(envelope)
    end)
  )
  self.longest_delay = math.max(self.longest_delay, os.time() - read_at)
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
