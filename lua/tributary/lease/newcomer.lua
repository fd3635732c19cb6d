-- What one who wants a held entity does next, with no I/O and no clock of its own. `now` is this
-- process's monotonic time. `wall` may be wrong by any amount, so it only ever shortens a wait.
local tables = require("tributary.support.tables")

local newcomer = {}

local ABANDONED_DURATIONS = 60
local SECONDS_FOR_A_PLACE_IN_LINE = 0.01

---A newcomer, and what it has seen so far. It puts a question into the lease. A `request` asks the
---holder to let go. A `doubt` only asks whether it is alive, and a live one strikes that out. A brief
---hold is asked nothing: every newcomer waits in its line, and is passed the hold in turn.
---@class tributary.Watch
---@field id string
---@field asks "request"|"doubt"
---@field wants "lease"|"brief"|"clear" the last only removes the old lease
---@field holder string? the one that it has asked, by a write: a read alone may be stale
---@field asked_in integer? the number of that write
---@field silence tributary.Silence?
---@field server_stamp number? that of the holder's server record

---Since when the record has shown this question, and no write by its holder.
---@class tributary.Silence
---@field since number
---@field question string or else the id of a brief holder
---@field stamp integer
---@field bytes string?
---@field paused_at number? when its last call ran out of time
---@field server_stamp number? that call's
---@field notified_at number? when the holder's server last got a notice of it
---@field acknowledgements integer? of that server, at the first notice

---@param claim tributary.Claim
---@param wall number
---@param server_stamp number?
---@return boolean
function newcomer.looks_abandoned(claim, wall, server_stamp)
  return wall - math.max(claim.stamp, server_stamp or 0) > ABANDONED_DURATIONS * claim.duration
end

---How long a holder may be silent. Half a duration has one of its checks in it.
---@param watch tributary.Watch
---@param claim tributary.Claim
---@param wall number
---@return number
function newcomer.patience(watch, claim, wall)
  return newcomer.looks_abandoned(claim, wall, watch.server_stamp) and claim.duration / 2
    or claim.duration
end

---A holder that writes is alive, and is finishing its transactions.
---@param watch tributary.Watch
---@param view tributary.View
---@param question string
---@param now number
---@param wall number
---@return boolean is_too_long, tributary.Silence silence
local function measure_silence(watch, view, question, now, wall)
  local claim = view.header.lease --[[@as tributary.Claim]]
  local silence, bytes = watch.silence, view.state and view.state.bytes
  if
    not silence
    or silence.question ~= question
    or silence.stamp ~= claim.stamp
    or silence.bytes ~= bytes
  then
    silence = { since = now, question = question, stamp = claim.stamp, bytes = bytes }
  end
  return now - silence.since >= newcomer.patience(watch, claim, wall), silence
end

---@param watch tributary.Watch
---@param view tributary.View
---@param now number
---@param wall number
---@return "take"|"ask"|"join_line"|"wait"|"won"|"lost" move
---@return tributary.Silence? silence for the watch
function newcomer.next(watch, view, now, wall)
  local claim = view.header and view.header.lease
  if not claim then
    return "take"
  elseif claim.holder == watch.id then
    return claim.brief and watch.wants ~= "brief" and "take" or "won"
  elseif claim.brief then
    local is_too_long, silence = measure_silence(watch, view, claim.holder, now, wall)
    local is_in_line = tables.find(claim.waiting, watch.id)
    return is_too_long and "take" or is_in_line and "wait" or "join_line", silence
  end
  local question, is_asked = claim[watch.asks], claim.holder == watch.holder
  local is_news = watch.asked_in and view.header.writes > watch.asked_in
  if is_news and not is_asked then
    return "lost"
  elseif
    watch.asks == "doubt"
    and (not newcomer.looks_abandoned(claim, wall, watch.server_stamp) or is_news and not question)
  then
    return "lost"
  elseif not question or not is_asked then
    return "ask", watch.silence
  end
  question = claim.doubt or question -- that stays while requests come and go
  local is_too_long, silence = measure_silence(watch, view, question, now, wall)
  return is_too_long and "take" or "wait", silence
end

---A brief holder, and one that gets notices, answer within a moment. They are looked for often at first.
---@param watch tributary.Watch one that is to wait
---@param claim tributary.Claim
---@param now number
---@param wall number
---@return number seconds until it reads again
function newcomer.pause(watch, claim, now, wall)
  local waited = now - watch.silence.since
  local pause = claim.server and math.max(waited / 4, 0.05) or math.huge
  for place, id in ipairs(claim.brief and claim.waiting or {}) do
    if id == watch.id then
      pause = math.max(waited / 8, (place - 1) * SECONDS_FOR_A_PLACE_IN_LINE)
    end
  end
  local left = newcomer.patience(watch, claim, wall) - waited
  return math.max(math.min(pause, claim.duration / 30, 0.5, left), 0.001)
end

return newcomer
