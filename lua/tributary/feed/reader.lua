-- Turns a repository's changes into a source's rows. `read` changes nothing, and `accept` moves on, so
-- a batch that was not accepted is read again.
local all = require("tributary.driver.all")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local entries = require("tributary.record.entries")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local Recent = require("tributary.feed.recent")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")
local undecided = require("tributary.feed.undecided")

---@class tributary.FeedBatch
---@field rows table[]
---@field position tributary.Position after those
---@field has_more boolean the next read should follow at once
---@field is_withholding boolean? a record's state is kept back until its transaction is known
---@field is_waiting boolean? for that, or for a transaction that may yet commit
---@field notes table<string, any> for `recent`

---@class tributary.Reader
---@field position tributary.Position
---@field private source tributary.FeedSource
---@field private terms { page_size: integer?, on_corrupt: fun(failure: tributary.Failure)? }
---@field private recent tributary.Recent what it has shown, by stream or snapshot key
---@field private asked_all_at number
local Reader = {}
Reader.__index = Reader

local READS_AT_ONCE = 8
local BYTES_WITHOUT_A_PAUSE = 256 * 1024 -- decoding a page must not hold up a frame
local SECONDS_BETWEEN_OVERDUE_ASKS = 10
local AWAITS_AN_UPGRADE = { newer_format = true, newer_schema = true }

---@param source tributary.FeedSource
---@param position tributary.Position
---@param given { page_size: integer?, on_corrupt: function? }
---@return tributary.Reader
function Reader.new(source, position, given)
  return setmetatable({
    source = source,
    position = position,
    terms = { page_size = given.page_size, on_corrupt = given.on_corrupt },
    recent = Recent.new(),
    asked_all_at = -math.huge,
  }, Reader)
end

---Hands a row's failure to `on_corrupt`, unless a later try or a later program can read that row.
---@private
---@param key tributary.SnapshotKey
---@param failure tributary.Failure
---@return tributary.Failure? failure one that was not passed over
function Reader:pass_over(key, failure)
  failure.key, failure.entity_id = key, key.stream.entity_id
  local may_pass = failures.is_transient(failure) or AWAITS_AN_UPGRADE[failure.reason]
  if may_pass or not self.terms.on_corrupt then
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
  local last = self.recent:get(name)
  if not (last or header.lease or header.mail) then
    return false
  end
  local digest = header.life .. state.schema .. core.frame.digest(state.bytes)
  batch.notes[name] = { writes = header.writes, digest = digest }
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
    view, failure = Entity.new(source.store, key):view_of(envelope)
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

---Calls `fn` for each element, side by side.
---@param call tributary.Call
---@param list any[]
---@param fn fun(element: any): any, tributary.Failure?
---@return any[]? results, tributary.Failure? failure the first
local function for_each(call, list, fn)
  local results, first = {}, nil
  all.each(#list, call.blocking and 1 or READS_AT_ONCE, function(position)
    if not first then
      local result, failure = fn(list[position])
      results[position], first = result, first or failure
    end
  end, call)
  return not first and results or nil, first
end

---A history's versions can be written in any order, and only its highest is its latest state. The store
---is asked, unless a version is above one that was the highest before.
---@private
---@param call tributary.Call
---@param batch tributary.FeedBatch
---@param changes tributary.FeedRow[]
---@return tributary.FeedRow[]? changes, tributary.Failure? failure
function Reader:only_highest(call, batch, changes)
  local highest = batch.notes
  for _, change in ipairs(changes) do
    local name = tostring(change.key.stream)
    highest[name] = math.max(highest[name] or 0, change.key.version)
  end
  changes = tables.filter(changes, function(change)
    return change.key.version == highest[tostring(change.key.stream)]
  end)
  local doubtful = tables.filter(changes, function(change)
    return change.key.version <= (self.recent:get(tostring(change.key.stream)) or math.huge)
  end)
  local _, failure = for_each(call, doubtful, function(change)
    local stream, version = change.key.stream, change.key.version
    local found, unread = self.source:ask("latest", call, stream, { newer_than = version })
    local is_damaged = unread and unread.code == "corrupt" -- `load` would not go below that either
    if is_damaged or found and found.key.version > version then
      highest[tostring(stream)], batch.has_more = nil, true
    end
    return nil, not is_damaged and unread or nil
  end)
  return not failure and tables.filter(changes, function(change)
    return highest[tostring(change.key.stream)]
  end) or nil,
    failure
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param pending tributary.Pending
---@return tributary.Finding? finding, tributary.Failure? failure
local function ask_first(call, entity, pending)
  local first, failure = entity:named(pending.first)
  local view
  if first then
    view, failure = first:read(call)
  end
  if not view then
    local is_unreadable = recovery.is_unreadable(failure --[[@as tributary.Failure]])
    return is_unreadable and "open" or nil, not is_unreadable and failure or nil
  end
  return entries.is_marked(view, pending.id) and "committed"
    or (view.header or {}).epoch == pending.epoch and "open"
    or "aborted"
end

---@class tributary.Answer
---@field finding tributary.Finding
---@field view tributary.View?

---@param call tributary.Call
---@param entity tributary.Entity
---@param entry tributary.Undecided
---@param view tributary.View? if it has just come from the feed
---@return tributary.Answer? answer, tributary.Failure? failure
local function ask(call, entity, entry, view)
  local was_at_hand, failure = view ~= nil, nil
  if not view then
    local found
    found, failure = entity:read(call, { to_replace = true })
    view = found or nil
  end
  if not view then
    return nil, failure
  elseif view.etag ~= entry.etag or not view.pending then
    return { finding = "moved_on" }
  end
  local finding
  finding, failure = ask_first(call, entity, view.header.pending)
  if finding and finding ~= "committed" and not was_at_hand and not entry.is_shown then
    -- The mark may have been dropped since, and then this record has moved on too.
    local newer
    newer, failure = entity:read(call, { if_none_match = view.etag, to_replace = true })
    finding = newer and "moved_on" or finding
  end
  return not failure and { finding = finding, view = view } or nil, failure
end

---What shows can change without a write to the record, so it has no etag that stays good.
---@param view tributary.View
---@param is_committed boolean
---@return tributary.View
local function resolved(view, is_committed)
  return headers.with(entries.resolve(view, view.header.pending.id, is_committed), {
    etag = Entity.SUPERSEDED,
    modified_at = view.modified_at,
    content_type = view.content_type,
  })
end

---@private
---@param call tributary.Call
---@param batch tributary.FeedBatch
---@param at_hand table<string, tributary.View>
---@param asks_all boolean also about those that are overdue
---@return tributary.Failure?
function Reader:decide(call, batch, at_hand, asks_all)
  local waiting, wall = batch.position.undecided, os.time()
  local names = tables.filter(tables.sorted_keys(waiting), function(name)
    return asks_all or not undecided.is_overdue(waiting[name], wall)
  end)
  local answers, failure = for_each(call, names, function(name)
    local key = core.parse_snapshot_key(name) --[[@as tributary.SnapshotKey]]
    return ask(call, Entity.new(self.source.store, key), waiting[name], at_hand[name])
  end)
  for position, answer in ipairs(answers or {}) do
    local name = names[position]
    local sequence, state, kept =
      waiting[name].sequence, undecided.next(waiting[name], answer.finding, wall)
    waiting[name] = kept
    batch.has_more = batch.has_more or not kept and answer.finding == "moved_on"
    batch.is_withholding = batch.is_withholding or kept and not kept.is_shown
    batch.is_waiting = batch.is_waiting or kept and not undecided.is_overdue(kept, wall)
    if state and not failure then
      local key = core.parse_snapshot_key(name) --[[@as tributary.SnapshotKey]]
      local is_committed = state == "pending"
      failure = self:show(
        batch,
        key,
        resolved(answer.view, is_committed),
        2 * sequence + (is_committed and 1 or 0)
      )
    end
  end
  return failure
end

---@param call tributary.Call
---@param is_awaited boolean? somebody waits to hear that it has caught up
---@return tributary.FeedBatch? batch, tributary.Failure? failure
function Reader:read(call, is_awaited)
  local source, from, at_hand = self.source, self.position, {}
  local page, failure = source:ask("read_feed", call, from.at, source.filter, self.terms)
  if not page then
    return nil, failure
  end
  local batch = {
    rows = {},
    position = { at = page.position, undecided = tables.merge(from.undecided) },
    has_more = not page.caught_up,
    notes = {},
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
    local asks_all = is_awaited or core.now() - self.asked_all_at >= SECONDS_BETWEEN_OVERDUE_ASKS
    failure = self:decide(call, batch, at_hand, asks_all)
    self.asked_all_at = asks_all and core.now() or self.asked_all_at
  end
  return not failure and batch or nil, failure
end

---@param batch tributary.FeedBatch the last that was read
function Reader:accept(batch)
  self.position = batch.position
  for name, note in pairs(batch.notes) do
    self.recent:set(name, note)
  end
end

return Reader
