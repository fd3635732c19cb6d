-- Reads what has become of a record's pending state. undecided.lua says what follows from that.
local Entity = require("tributary.record.entity")
local entries = require("tributary.record.entries")
local headers = require("tributary.record.header")
local recovery = require("tributary.record.recovery")

local verdict = {}

---@param call tributary.Call
---@param entity tributary.Entity
---@param pending tributary.Pending
---@return tributary.Finding? finding, tributary.Failure? failure
local function read_first(call, entity, pending)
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

---@class tributary.FeedVerdict
---@field finding tributary.Finding
---@field view tributary.View?

---@param call tributary.Call
---@param entity tributary.Entity
---@param entry tributary.Undecided
---@param view tributary.View? if it has just come from the feed
---@return tributary.FeedVerdict? verdict, tributary.Failure? failure
function verdict.find(call, entity, entry, view)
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
  finding, failure = read_first(call, entity, view.header.pending)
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
function verdict.apply(view, is_committed)
  return headers.with(entries.resolve(view, view.header.pending.id, is_committed), {
    etag = Entity.SUPERSEDED,
    modified_at = view.modified_at,
    content_type = view.content_type,
  })
end

return verdict
