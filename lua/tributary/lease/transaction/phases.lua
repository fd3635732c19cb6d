-- A transaction's whole life, as one table; docs/topics/exactly-once.md has the protocol.
-- init.lua does the work of each phase, and tells `next` what came of it.
local transaction_phases = {}

---@alias tributary.TransactionPhase "queued"|"preparing"|"refused"|"committing"|"committed"|"settled"|"aborted"

local ABORT = { "aborted", "abort" }

---For each phase and event: the next phase, and what to do on the way there.
local PHASES = {
  -- It waits for the earlier transactions of its leases.
  queued = {
    turn = { "preparing", "begin_attempt" },
    impossible = ABORT,
  },
  -- The others, and the recipients of its messages, store their pending entries.
  preparing = {
    prepared = { "committing" },
    refused = { "refused" },
    impossible = ABORT,
  },
  -- A recipient has refused a gift. Nothing may be saved until the caller has heard this, and has put it back.
  refused = {
    heard = { "aborted", "keep_leases" },
    impossible = ABORT,
  },
  -- The first stores its state and the mark.
  committing = {
    marked = { "committed", "note_commit" },
    fenced = { "preparing", "begin_attempt" },
    refused = { "refused" },
    impossible = ABORT,
  },
  -- The others roll forward.
  committed = {
    rolled_forward = { "settled", "free_mark" },
  },
  settled = {},
  aborted = {},
}

---@param phase tributary.TransactionPhase
---@param event string
---@return tributary.TransactionPhase phase the same, for an event that means nothing in it
---@return string? action
function transaction_phases.next(phase, event)
  local row = PHASES[phase][event] or { phase }
  return row[1], row[2]
end

---@param phase tributary.TransactionPhase
---@return boolean
function transaction_phases.is_decided(phase)
  return not PHASES[phase].impossible
end

return transaction_phases
