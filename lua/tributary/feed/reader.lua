-- Turns a repository's changes into a source's rows. `read` changes nothing, and `accept` moves on, so
-- a batch that was not accepted is read again.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local for_each = require("tributary.feed.for_each")
local positions = require("tributary.feed.position")
local progress = require("tributary.feed.progress")
local Recent = require("tributary.support.recent")
local straddling = require("tributary.feed.straddling")
local tables = require("tributary.support.tables")
local undecided = require("tributary.feed.undecided")
local verdict = require("tributary.feed.verdict")

---The last look at an undecided record.
---@class tributary.Check
---@field at number
---@field due number the next
---@field first string? the stream of its transaction's first participant

---@alias tributary.Shown { writes: integer, digest: string? }

---@class tributary.FeedBatch
---@field rows table[]
---@field position tributary.Position after those
---@field pass tributary.Moment when its pass began
---@field ends_pass boolean
---@field progress tributary.Progress
---@field put_off string[] the records whose latest state a later pass must bring
---@field checks table<string, tributary.Check> by snapshot key
---@field shown table<string, tributary.Shown> by snapshot key
---@field versions table<string, integer> by stream: one above this is its highest

---@class tributary.Reader
---@field position tributary.Position
---@field private source tributary.FeedSource
---@field private terms { page_size: integer?, on_corrupt: fun(failure: tributary.Failure)? }
---@field private waits_for fun(entry: tributary.Undecided, wall: integer): boolean
---@field private pass tributary.Moment? when the one under way began
---@field private progress tributary.Progress
---@field private checks table<string, tributary.Check>
---@field private shown tributary.Recent
---@field private versions tributary.Recent
local Reader = {}
Reader.__index = Reader

local BYTES_WITHOUT_A_PAUSE = 256 * 1024 -- decoding a page must not hold up a frame
local REMEMBERED_RECORDS = 10000
local AWAITS_AN_UPGRADE = { newer_format = true, newer_schema = true }

---@param source tributary.FeedSource
---@param position tributary.Position
---@param given { page_size: integer?, on_corrupt: function? }
---@param waits_for fun(entry: tributary.Undecided, wall: integer): boolean whether it keeps the feed from catching up
---@return tributary.Reader
function Reader.new(source, position, given, waits_for)
  return setmetatable({
    source = source,
    position = position,
    terms = { page_size = given.page_size, on_corrupt = given.on_corrupt },
    waits_for = waits_for,
    progress = progress.NONE,
    checks = {},
    shown = Recent.new({ keys = REMEMBERED_RECORDS }),
    versions = Recent.new({ keys = REMEMBERED_RECORDS }),
  }, Reader)
end

---Hands a row's failure to `on_corrupt`, unless a later try or a later program can read that row.
---@private
---@param key tributary.SnapshotKey
---@param failure tributary.Failure
---@return tributary.Failure? failure one that was not passed over
function Reader:pass_over(key, failure)
  failure.key, failure.entity_id = key, key.stream.entity_id
  local is_readable_later = failures.is_transient(failure)
    or failures.is_out_of_memory(failure)
    or AWAITS_AN_UPGRADE[failure.reason]
  if is_readable_later or not self.terms.on_corrupt then
    return failure
  end
  self.terms.on_corrupt(failure)
end

---A stamp, a message or a bid leaves the state as it was. Only the very next write counts as such a
---repeat: after a gap, another process may have shown a state in between.
---@private
---@param batch tributary.FeedBatch
---@param key tributary.SnapshotKey
---@param view tributary.View
---@return boolean
function Reader:is_repeat(batch, key, view)
  local header = view.header
  if not header or self.source.kind == "snapshots" then
    return false
  end
  local name, state = tostring(key), view.state --[[@as tributary.Stored]]
  local last = self.shown:get(name)
  if not (last and last.digest or header.lease or header.mail) then
    batch.shown[name] = batch.position.started and { writes = header.writes } -- for show_straddling
    return false
  end
  local digest = header.life .. state.schema .. core.frame.digest(state.bytes)
  batch.shown[name] = { writes = header.writes, digest = digest }
  return last ~= nil and last.digest == digest and last.writes + 1 == header.writes
end

---@private
---@param batch tributary.FeedBatch
---@param key tributary.SnapshotKey
---@param view tributary.View without a pending state
---@param sequence integer the row's
---@param envelope tributary.Envelope?
---@return tributary.Failure?
function Reader:show(batch, key, view, sequence, envelope)
  if not view.state or self:is_repeat(batch, key, view) then
    return nil
  end
  local row, failure = self.source:row(key, view, sequence, envelope)
  batch.rows[#batch.rows + 1] = row
  return failure and self:pass_over(key, failure)
end

---A row's sequence is twice its write's. That leaves room for a pending state, which comes after the
---current one, and before the record's next write.
---@private
---@param batch tributary.FeedBatch
---@param change tributary.FeedRow
---@param at_hand table<string, tributary.View> gets the records that have a pending state
---@return tributary.Failure?
function Reader:take(batch, change, at_hand)
  local source, key, waiting = self.source, change.key, batch.position.undecided
  local envelope, failure = source:as_read(change.envelope)
  local view
  if envelope and source.kind == "raw" then
    envelope.sequence, batch.rows[#batch.rows + 1] = 2 * change.sequence, envelope
    return nil
  elseif envelope then
    view, failure = Entity.view_of(key, envelope)
  end
  if next(waiting) then
    waiting[tostring(key)] = nil
  end
  if not view then
    return failure and self:pass_over(key, failure)
  elseif not view.pending then
    return self:show(batch, key, view, 2 * change.sequence, envelope)
  end
  local name = tostring(key)
  waiting[name], at_hand[name] = undecided.new(view, change.sequence, os.time()), view
end

---A history's versions can be written in any order, and only its highest is its latest state. The store
---is asked, unless a version is above one that was the highest before.
---@private
---@param call tributary.Call
---@param batch tributary.FeedBatch
---@param changes tributary.FeedRow[]
---@return tributary.FeedRow[]? changes, tributary.Failure? failure
function Reader:only_highest(call, batch, changes)
  local highest, outdated = batch.versions, {}
  for _, change in ipairs(changes) do
    local name = tostring(change.key.stream)
    highest[name] = math.max(highest[name] or 0, change.key.version)
  end
  changes = tables.filter(changes, function(change)
    return change.key.version == highest[tostring(change.key.stream)]
  end)
  local doubtful = tables.filter(changes, function(change)
    return change.key.version <= (self.versions:get(tostring(change.key.stream)) or math.huge)
  end)
  local _, failure = for_each(call, doubtful, function(change)
    local stream, version = change.key.stream, change.key.version
    local name = tostring(stream)
    local found, unread = self.source:fetch("latest", call, stream, { newer_than = version })
    local is_damaged = unread and unread.code == "corrupt" -- `load` would not go below that either
    if is_damaged or found and found.key.version > version then
      outdated[change], batch.put_off[#batch.put_off + 1] = true, name
      -- The one that was found needs no query, or an entity that never rests would never show.
      highest[name] = found and math.max(found.key.version - 1, self.versions:get(name) or 0) or nil
    end
    return nil, not is_damaged and unread or nil
  end)
  return not failure and tables.filter(changes, function(change)
    return not outdated[change]
  end) or nil,
    failure
end

---The undecided records to check now. Each pass checks those that may yet commit. One that is overdue is
---checked ever more rarely; but at once if its first participant is written, as a commit does, or if
---somebody has begun to wait.
---@private
---@param batch tributary.FeedBatch
---@param changes tributary.FeedRow[] the read's
---@param wall integer
---@param awaited_since number?
---@return string[] names
function Reader:due_for_check(batch, changes, wall, awaited_since)
  local waiting, written, now = batch.position.undecided, {}, core.now()
  for _, change in ipairs(changes) do
    written[tostring(change.key.stream)] = true
  end
  return tables.filter(tables.sorted_keys(waiting), function(name)
    local last, entry = self.checks[name], waiting[name]
    if
      not last
      or entry ~= self.position.undecided[name]
      or last.due <= now
      or written[last.first]
    then
      return true
    end
    local is_awaited = awaited_since ~= nil and last.at < awaited_since
    return batch.ends_pass and (is_awaited or not undecided.is_overdue(entry, wall))
  end)
end

---@private
---@param batch tributary.FeedBatch
---@param name string
---@param found tributary.FeedVerdict
---@param wall integer
---@return tributary.Failure?
function Reader:decide(batch, name, found, wall)
  local entry = batch.position.undecided[name]
  local state, kept = undecided.next(entry, found.finding, wall)
  batch.position.undecided[name] = kept
  if not kept and found.finding == "moved_on" then
    batch.put_off[#batch.put_off + 1] = name
  elseif state then
    local key = core.parse_snapshot_key(name) --[[@as tributary.SnapshotKey]]
    local is_committed = state == "pending"
    local sequence = 2 * entry.sequence + (is_committed and 1 or 0)
    return self:show(batch, key, verdict.apply(found.view, is_committed), sequence)
  end
end

---@private
---@param call tributary.Call
---@param batch tributary.FeedBatch
---@param changes tributary.FeedRow[]
---@param at_hand table<string, tributary.View>
---@param awaited_since number?
---@return tributary.Failure?
function Reader:check_undecided(call, batch, changes, at_hand, awaited_since)
  local waiting, wall, now = batch.position.undecided, os.time(), core.now()
  local names = self:due_for_check(batch, changes, wall, awaited_since)
  local verdicts, failure = for_each(call, names, function(name)
    local key = core.parse_snapshot_key(name) --[[@as tributary.SnapshotKey]]
    return verdict.find(call, Entity.new(self.source.store, key), waiting[name], at_hand[name])
  end)
  for position, found in ipairs(verdicts or {}) do
    local name = names[position]
    failure = failure or self:decide(batch, name, found, wall)
    batch.checks[name] = waiting[name]
      and {
        at = now,
        due = now + undecided.pause(waiting[name], wall),
        first = found.view and found.view.header.pending.first,
      }
  end
  for name, entry in pairs(waiting) do
    batch.checks[name] = batch.checks[name] or self.checks[name]
    if batch.ends_pass and self.waits_for(entry, wall) then
      batch.put_off[#batch.put_off + 1] = name
    end
  end
  return failure or positions.check(self.source, batch.position)
end

---Shows the committed states that the feed will not bring, since they were written before its start.
---@private
---@param call tributary.Call
---@param batch tributary.FeedBatch
---@param marked table<string, tributary.Marked>
---@param started integer
---@return tributary.Failure?
function Reader:show_straddling(call, batch, marked, started)
  local names = tables.filter(tables.sorted_keys(marked), function(name)
    return not (batch.position.undecided[name] or batch.shown[name] or self.shown:get(name))
  end)
  local views, failure = for_each(call, names, function(name)
    return straddling.find(call, self.source, marked[name], started)
  end)
  for position, name in ipairs(views and names or {}) do
    local view = (views or {})[position]
    if view then
      failure = failure or self:show(batch, marked[name].key, view, straddling.SEQUENCE)
      -- Its next write is no repeat, since that has a true sequence.
      batch.shown[name] = { writes = view.header.writes }
    else
      batch.put_off[#batch.put_off + 1] = name
    end
  end
  return failure
end

---@param call tributary.Call
---@param moment tributary.Moment the present one
---@param awaited_since number? when somebody began to wait for it to catch up
---@return tributary.FeedBatch? batch, tributary.Failure? failure
function Reader:read(call, moment, awaited_since)
  local source, from, at_hand = self.source, self.position, {}
  local terms = tables.merge(self.terms, { continues_pass = self.pass ~= nil })
  local marked = from.started and {}
  local page, failure = straddling.read_feed(call, source, from.at, terms, marked)
  if not page then
    return nil, failure
  end
  local batch = {
    rows = {},
    position = {
      at = page.position,
      undecided = tables.merge(from.undecided),
      started = from.started,
    },
    pass = self.pass or moment,
    ends_pass = page.caught_up,
    progress = self.progress,
    put_off = {},
    checks = {},
    shown = {},
    versions = {},
  }
  ---@type tributary.FeedRow[]?
  local changes = tables.filter(page.rows, function(change)
    return source:shows(change.key)
  end)
  if source.kind == "snapshots" then
    changes, failure = self:only_highest(call, batch, changes or {})
  end
  local bytes = 0
  for _, change in ipairs(changes or {}) do
    if bytes >= BYTES_WITHOUT_A_PAUSE then
      bytes = 0
      call:give_way()
    end
    bytes, failure = bytes + #change.envelope.data, failure or self:take(batch, change, at_hand)
  end
  if not failure and next(batch.position.undecided) then
    failure = self:check_undecided(call, batch, page.rows, at_hand, awaited_since)
  end
  if marked then
    failure = failure or self:show_straddling(call, batch, marked, from.started)
    if batch.ends_pass and straddling.is_over(from.started, batch.pass) then
      batch.position.started = nil
    end
  end
  batch.progress =
    progress.after(self.progress, batch.put_off, batch.ends_pass and batch.pass or nil)
  return not failure and batch or nil, failure
end

---@param batch tributary.FeedBatch the last that was read
function Reader:accept(batch)
  self.position, self.progress, self.checks = batch.position, batch.progress, batch.checks
  self.pass = not batch.ends_pass and batch.pass or nil
  for name, shown in pairs(batch.shown) do
    self.shown:set(name, shown)
  end
  for name, version in pairs(batch.versions) do
    self.versions:set(name, version)
  end
end

---Has the next read begin a pass, whether or not the last has ended.
function Reader:begin_pass()
  self.pass = nil
end

return Reader
