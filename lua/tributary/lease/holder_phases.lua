-- A holder's whole life, as the table RULES at the end. `next` is told what happened, and answers
-- what to do and what to change. It does no I/O and reads no clock: holder.lua does those.
local agenda = require("tributary.lease.agenda")
local entries = require("tributary.record.entries")
local standing = require("tributary.lease.standing")
local tables = require("tributary.support.tables")

---@alias tributary.Ending "released"|"handed_over"|"taken"|"deleted"|"aborted"

---@class tributary.Holder
---@field id string
---@field phase "holding"|"leaving"|"ended"
---@field ending tributary.Ending? once it is not holding
---@field duration number
---@field autosave number
---@field takes_messages boolean
---@field interval number? with `notify`: it then reads only after a notice, and in a sweep
---@field needs_touch boolean? autosave leaves it alone unless it is touched
---@field stamp_every number? in place of the usual
---@field resend_after number? it waits no longer than this for a write's first answer
---@field is_brief boolean? it holds for transactions, and no game has its state
---@field offset number
---
---@field view tributary.View the latest that it knows of the record
---@field open_write tributary.HolderWrite|false|nil the write that is under way, or got no verdict
---@field overtaken tributary.View[]|false|nil writes that may have landed, which the record no longer tells
---@field freshness tributary.Freshness of `view`
---@field suspect_since number?
---@field lapsed string|false|nil a request whose newcomer has given up
---@field is_rewound boolean? it ended because the store lost a write
---
---@field held_since number
---@field heard_at number when the last request that the store answered was sent
---@field stamped_at number when its last write landed
---@field gap number how long another writer needs to get a write in
---@field busy_since number it has left no such gap since
---@field check_at number the first comes soon with `notify` too, for a notice that came before the holder
---@field sweep_from number
---@field save_at number
---@field retry_at number|false|nil
---@field failing_since number|false|nil
---@field has_news boolean? its record may have changed
---@field is_touched boolean?
---@field noticed { writes: integer, deadline: number }|false|nil a write that it has yet to see
---@field must_settle boolean?
---
---@field last_capture tributary.Capture? what it saves from now on, whatever the state in memory
---@field operations string[] applied to the state, and not yet stored
---@field consumed string[] the same for messages
---@field offered table<string, tributary.Delivery> messages, for as long as they are in the record
---@field queue tributary.Transaction[] not yet committed
---@field forwarded table<string, table<string, true>> by mark, the records that it has rolled forward
---@field pending_since table<string, number> when it first saw each undecided message
---@field verdicts table<string, boolean> whether the transactions of its pending entries committed
---@field marks table<string, tributary.Transaction|true> the transaction of each; true if it may be dropped

---@class tributary.HolderEvent
---@field name string
---@field view tributary.View? that was read or written
---@field sent_at number? of that request, of the call that failed, or of the last read that showed no notice
---@field wall number?
---@field writes integer? the number of the write that a notice names
---@field write tributary.HolderWrite?
---@field capture tributary.Capture?
---@field failure tributary.Failure?

local holder_phases = {}

local SWEEP_DURATIONS, LAPSED_DURATIONS = 20, 2
-- How long a replica may lag, before an older record counts as one that went back in time.
local LAG_DURATIONS, LONGEST_LAG_SECONDS = 1 / 6, 2
local LONGEST_RETRY_SECONDS = 1
-- Another writer needs three round trips at worst, each of which may wait for a frame.
local GAP_ROUND_TRIPS, FRAME_SECONDS, LONGEST_GAP_DURATIONS = 3, 0.03, 1 / 10

---@param id string
---@param view tributary.View
---@param terms { duration: number, autosave: number, takes_messages: boolean, interval?: number, needs_touch?: boolean, save_at?: number }
---@param now number
---@param offset number from 0 to 1, which spreads the leases of a process over each period
---@return tributary.Holder
function holder_phases.new(id, view, terms, now, offset)
  return tables.merge(terms, {
    id = id,
    phase = "holding",
    offset = offset,
    is_touched = terms.save_at ~= nil,
    view = view,
    freshness = "current",
    held_since = now,
    heard_at = now,
    stamped_at = now,
    gap = 0,
    busy_since = now,
    check_at = now + agenda.period(terms) * (1 - offset),
    sweep_from = now - SWEEP_DURATIONS * terms.duration * offset,
    save_at = terms.save_at or now + terms.autosave * (1 - offset),
    must_settle = view.header.marks ~= nil or entries.pending_messages(view)[1] ~= nil,
    operations = {},
    consumed = {},
    offered = {},
    queue = {},
    verdicts = {},
    forwarded = {},
    pending_since = {},
    marks = {},
  })
end

---@alias tributary.HolderRule fun(holder: tributary.Holder, event: tributary.HolderEvent, now: number): string?, table?

---@param action string?
---@param changes table?
---@return tributary.HolderRule
local function always(action, changes)
  return function()
    return action, changes
  end
end

-- A round of upkeep reads, settles, delivers and writes. Each step is left out if it has no work.

---@type tributary.HolderRule
local function stamp_if_owed(holder, _, now)
  return agenda.owes_write(holder, now) and "stamp" or nil
end

---@type tributary.HolderRule
local function write_step(holder, event, now)
  local has_unsaved = holder.operations[1] or holder.consumed[1] or holder.queue[1]
  if now >= agenda.autosave_at(holder) or has_unsaved or holder.retry_at then
    return "autosave",
      { save_at = agenda.advance(holder.save_at, holder.autosave, now), is_touched = false }
  end
  return stamp_if_owed(holder, event, now)
end

---@type tributary.HolderRule
local function deliver_step(holder, event, now)
  if agenda.next_message(holder) and holder.freshness == "current" then
    return "deliver"
  end
  return write_step(holder, event, now)
end

---@type tributary.HolderRule
local function settle_step(holder, event, now)
  if holder.must_settle then
    return "settle", { must_settle = false }
  end
  return deliver_step(holder, event, now)
end

---@type tributary.HolderRule
local function read_step(holder, event, now)
  if now >= holder.check_at or holder.has_news or holder.retry_at then
    local check_at = holder.interval
        and agenda.advance(holder.sweep_from, SWEEP_DURATIONS * holder.duration, now)
      or agenda.advance(holder.check_at, agenda.period(holder), now)
    return "read", { check_at = check_at, has_news = false }
  end
  return settle_step(holder, event, now)
end

-- What the store's answers mean.

---@param ending tributary.Ending
---@param is_rewound boolean?
---@return string action, table changes
local function finish(ending, is_rewound)
  return "finish", { phase = "ended", ending = ending, is_rewound = is_rewound }
end

---A newcomer waits one duration at most, so an old request that is found after a long silence has
---lost its newcomer.
---@type tributary.HolderRule
local function adopt(holder, event, now)
  local view = event.view --[[@as tributary.View]]
  local long = LAPSED_DURATIONS * holder.duration
  local claim = view.header.lease --[[@as tributary.Claim]]
  local has_lapsed = claim.request
    and event.sent_at - holder.heard_at > long
    and event.wall - (claim.asked_at or event.wall) > long + 1
  local changes = {
    view = view,
    heard_at = math.max(holder.heard_at, event.sent_at),
    freshness = "current",
    must_settle = view.header.marks ~= nil
      or view.header.mail ~= nil and entries.pending_messages(view)[1] ~= nil,
  }
  local noticed = holder.noticed -- a read may be stale, so it looks until it has seen that write
  if noticed and noticed.writes > view.header.writes and now < noticed.deadline then
    changes.check_at = math.min(holder.check_at, now + holder.interval)
  elseif holder.interval and changes.must_settle then
    changes.check_at = math.min(holder.check_at, now + agenda.period(holder))
  end
  if has_lapsed then
    changes.lapsed = claim.request
  elseif claim.request and claim.request ~= holder.lapsed and holder.phase == "holding" then
    changes.phase, changes.ending = "leaving", "handed_over"
    return "announce", changes
  end
  return nil, changes
end

---A read can be stale, so one that shows the record missing or older only makes the view suspect. The
---lease ends if a write is then refused too, and reads go on showing the same.
---@alias tributary.Freshness "current"|"outdated"|"suspect"|"disproved"
local AFTER_A_REFUSED_WRITE =
  { current = "outdated", outdated = "outdated", suspect = "disproved", disproved = "disproved" }

---@type tributary.HolderRule
local function review(holder, event, now)
  local view = event.view --[[@as tributary.View]]
  local found, freshness =
    view == holder.view and "held" or standing.of(holder, view), holder.freshness
  local longest_lag = math.min(LAG_DURATIONS * holder.duration, LONGEST_LAG_SECONDS)
  if found == "taken" or found == "rewound" then
    return finish("taken", found == "rewound")
  elseif found == "held" then
    if view.etag ~= holder.view.etag or freshness == "current" or freshness == "suspect" then
      return adopt(holder, event, now)
    end
  elseif freshness == "current" or freshness == "outdated" then
    return nil, { freshness = "suspect", suspect_since = now }
  elseif freshness == "disproved" and found == "missing" then
    return finish("deleted")
  elseif freshness == "disproved" and now - holder.suspect_since >= longest_lag then
    return finish("taken", true)
  end
end

---@type tributary.HolderRule
local function note_refusal(holder)
  return nil, { open_write = false, freshness = AFTER_A_REFUSED_WRITE[holder.freshness] }
end

---@type tributary.HolderRule
local function note_landing(holder, event, now)
  local action, changes
  if (event.view.header.lease or {}).holder == holder.id then
    action, changes = adopt(holder, event, now)
  else
    action, changes = finish(holder.ending)
  end
  local gap = GAP_ROUND_TRIPS * (now - event.sent_at + FRAME_SECONDS)
  return action,
    tables.merge(changes, {
      view = event.view,
      open_write = false,
      overtaken = false,
      lapsed = false,
      stamped_at = now,
      gap = math.min(gap, LONGEST_GAP_DURATIONS * holder.duration),
      busy_since = event.sent_at - holder.stamped_at >= holder.gap and event.sent_at
        or holder.busy_since,
    })
end

---@type tributary.HolderRule
local function note_overtaking(holder, event)
  local overtaken = tables.merge(holder.overtaken or nil)
  overtaken[#overtaken + 1] = event.view
  return nil,
    {
      overtaken = overtaken,
      open_write = false,
      freshness = AFTER_A_REFUSED_WRITE[holder.freshness],
    }
end

---A call that ran out of time while its writes were landing has only been busy.
---@type tributary.HolderRule
local function note_failure(holder, event, now)
  local since = math.max(holder.failing_since or event.sent_at or now, holder.stamped_at)
  local pause = math.min(agenda.period(holder), holder.autosave, LONGEST_RETRY_SECONDS)
  local is_waiting = holder.retry_at and holder.retry_at > event.sent_at
  return now - since >= holder.duration and "report" or nil,
    { failing_since = since, retry_at = is_waiting and holder.retry_at or now + pause }
end

---@type tributary.HolderRule
local function note_sending(_, event)
  return nil, { open_write = event.write }
end

---@type tributary.HolderRule
local function note_notice(holder, event, now)
  if event.writes > holder.view.header.writes then
    local noticed = { writes = event.writes, deadline = now + holder.duration }
    return nil,
      {
        has_news = true,
        noticed = noticed,
        heard_at = math.max(holder.heard_at, event.sent_at or 0),
      }
  end
end

---@type tributary.HolderRule
local function note_touch(holder, _, now)
  return nil, { is_touched = true, save_at = agenda.advance(holder.save_at, holder.autosave, now) }
end

---The game has built on a transaction that was aborted. The state from before it is the last to be stored.
---@type tributary.HolderRule
local function fall_back(_, event)
  return "announce",
    { phase = "leaving", ending = "aborted", last_capture = event.capture, cause = event.failure }
end

---@type tributary.HolderRule
local function abort(holder)
  if holder.ending ~= "aborted" then -- else it is falling back already
    return finish("aborted")
  end
end

---Autosave tries again even with `touch`, since the game may mend the state and not say so.
---@type tributary.HolderRule
local function note_unstorable(holder, event, now)
  return stamp_if_owed(holder, event, now), { is_touched = true }
end

local NOTHING, LET_GO = always(), always("let_go")
local LEAVE = always("announce", { phase = "leaving", ending = "released" })
local HAND_OVER = always("announce", { phase = "leaving", ending = "handed_over" })
local NOTE_NEWS = always(nil, { has_news = true })
local NOTE_REJECTION = always(nil, { open_write = false })
local NOTE_SUCCESS = always(nil, { failing_since = false, retry_at = false })

---For each event, its rule while the holder is holding, and while it is leaving. Once it has ended,
---nothing changes it.
---@type table<string, { holding: tributary.HolderRule, leaving: tributary.HolderRule }>
-- stylua: ignore
local RULES = {
  -- What callers and upkeep ask for.
  due        = { holding = read_step,       leaving = LET_GO },
  poll       = { holding = always("read", { has_news = false }), leaving = LET_GO },
  catch_up   = { holding = settle_step,     leaving = LET_GO },
  save       = { holding = always("save"),  leaving = LET_GO },
  traded     = { holding = always("tidy"),  leaving = LET_GO },
  news       = { holding = NOTE_NEWS,       leaving = NOTHING },
  notice     = { holding = note_notice,     leaving = NOTHING },
  touch      = { holding = note_touch,      leaving = NOTHING },
  leave      = { holding = LEAVE,           leaving = NOTHING },
  hand_over  = { holding = HAND_OVER,       leaving = NOTHING },
  release    = { holding = NOTHING,         leaving = always("tidy") },
  fall_back  = { holding = fall_back,       leaving = fall_back },
  abort      = { holding = abort,           leaving = abort },
  give_up    = { holding = always(finish("released")), leaving = always(finish("released")) },
  -- What came of an action.
  checked    = { holding = settle_step,     leaving = LET_GO },
  settled    = { holding = deliver_step,    leaving = LET_GO },
  delivered  = { holding = write_step,      leaving = LET_GO },
  tidied     = { holding = stamp_if_owed,   leaving = LET_GO },
  saved      = { holding = NOTHING,         leaving = LET_GO },
  unstorable = { holding = note_unstorable, leaving = always("let_go_unsaved") },
  succeeded  = { holding = NOTE_SUCCESS,    leaving = NOTE_SUCCESS },
  failed     = { holding = note_failure,    leaving = note_failure },
  -- What came of a request.
  seen       = { holding = review,          leaving = review },
  sending    = { holding = note_sending,    leaving = note_sending },
  landed     = { holding = note_landing,    leaving = note_landing },
  outraced   = { holding = note_refusal,    leaving = note_refusal },
  overtaken  = { holding = note_overtaking, leaving = note_overtaking },
  rejected   = { holding = NOTE_REJECTION,  leaving = NOTE_REJECTION },
}

---Each event with nothing but its name. They are made once, so that a check leaves little garbage.
---@type table<string, tributary.HolderEvent>
holder_phases.EVENTS = {}
for name in pairs(RULES) do
  holder_phases.EVENTS[name] = { name = name }
end

---@param holder tributary.Holder
---@param event tributary.HolderEvent
---@param now number
---@return string? action, table? changes to the holder's fields
function holder_phases.next(holder, event, now)
  local rules = assert(RULES[event.name], "a holder has no rule for that event")
  return (rules[holder.phase] or NOTHING)(holder, event, now)
end

return holder_phases
