-- Transactions that were prepared before a feed's start, and commit after it. Their pending states are not
-- in the feed, and a commit writes only to the first participant, whose mark names the others. So for a
-- while after its start, a feed looks for marks; in records of every type, since any may be the first.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local entries = require("tributary.record.entries")
local key_parts = require("tributary.support.key_parts")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")
local verdict = require("tributary.feed.verdict")

---A participant that a mark names.
---@class tributary.Marked
---@field key tributary.SnapshotKey
---@field ids table<string, true> of the transactions that have committed

local straddling = {}

-- The pending write's own is not known. Every write that a feed brings has a higher one.
straddling.SEQUENCE = 1

local WATCH_SECONDS, CLOCK_SLACK_SECONDS = 300, 5

---@param source tributary.FeedSource
---@param from "now"|"beginning"|number
---@return integer? started a Unix time, if a transaction can straddle that start
function straddling.start_of(source, from)
  local shows_frames = source.kind == "states" or source.kind == "store"
  if shows_frames and from ~= "beginning" then
    return from == "now" and os.time() or math.floor(from --[[@as number]])
  end
end

---@param started integer
---@param pass tributary.Moment when one that has ended began
---@return boolean
function straddling.is_over(started, pass)
  return os.time() - (core.now() - pass.at) > started + WATCH_SECONDS
end

---@param source tributary.FeedSource
---@param changes tributary.FeedRow[]
---@param marked table<string, tributary.Marked> gets those that the source shows
local function add_marked(source, changes, marked)
  for _, change in ipairs(changes) do
    local envelope = change.key.version == 0 and source:as_read(change.envelope)
    local view = envelope and Entity.view_of(change.key, envelope)
    for _, mark in ipairs(view and view.header and view.header.marks or {}) do
      for _, other in ipairs(mark.others) do
        local stream = core.parse_stream_key(other)
        local key = stream and key_parts.match(stream, source.filter) and stream:at(0)
        if key and source:shows(key) then
          local name = tostring(key)
          marked[name] = marked[name] or { key = key, ids = {} }
          marked[name].ids[mark.id] = true
        end
      end
    end
  end
end

---The repository's `read_feed` with the source's filter, which also notes the marks that it passes over.
---@param call tributary.Call
---@param source tributary.FeedSource
---@param at string
---@param terms tributary.Terms
---@param marked table<string, tributary.Marked>? gets them, by snapshot key; nil once the feed has stopped looking
---@return tributary.FeedPage? page, tributary.Failure? failure
function straddling.read_feed(call, source, at, terms, marked)
  if not marked then
    return source:fetch("read_feed", call, at, source.filter, terms)
  end
  local has_damage = false
  local function note_damage()
    has_damage = true
  end
  local page, failure =
    source:fetch("read_feed", call, at, {}, tables.merge(terms, { on_corrupt = note_damage }))
  add_marked(source, page and page.rows or {}, marked)
  if page and has_damage then -- only the repository can tell whether that is inside the filter
    page, failure = source:fetch("read_feed", call, at, source.filter, terms)
    add_marked(source, page and page.rows or {}, marked)
  elseif page then
    page.rows = tables.filter(page.rows, function(change)
      return key_parts.match(change.key.stream, source.filter)
    end)
  end
  return page, failure
end

---@param call tributary.Call
---@param source tributary.FeedSource
---@param marked tributary.Marked
---@param started integer
---@return tributary.View? committed nil alone if the feed brings that state itself
---@return tributary.Failure? failure
function straddling.find(call, source, marked, started)
  local view, failure = Entity.new(source.store, marked.key):read(call)
  if not view then
    return nil, failure and not recovery.is_unreadable(failure) and failure or nil
  end
  local is_committed = view.pending and marked.ids[entries.pending_id(view)]
  local is_early = (view.modified_at or 0) <= started + CLOCK_SLACK_SECONDS
  return is_committed and is_early and verdict.apply(view, true) or nil
end

return straddling
