-- What the game is told when a lease ends.
local drafts = require("tributary.lease.drafts")
local failures = require("tributary.support.failure")

local endings = {}

local WORDS = {
  released = "it was released",
  handed_over = "it was handed over to another process",
  taken = "another process took the entity",
  deleted = "the entity was deleted",
  aborted = "a transaction that it was in could not be completed",
}

---@param holder tributary.Holder
---@return string
local function words(holder)
  return holder.is_rewound and "its record went back in time" or WORDS[holder.ending]
end

---The failure of a call on a lease that has ended, or is ending.
---@param holder tributary.Holder
---@return tributary.Failure
function endings.refusal(holder)
  local text = ("the lease on %s has ended: %s"):format(holder.entity:name(), words(holder))
  return failures.new("conflict", text, { reason = holder.ending })
end

---@param holder tributary.Holder
---@return boolean
function endings.has_unsaved(holder)
  local state, unstorable = holder.game:encode()
  local stored = drafts.base(holder).state
  if unstorable or holder.operations[1] or holder.consumed[1] then
    return true
  elseif not state then
    return stored ~= nil and holder.cause ~= nil
  end
  return not stored or not holder.owner.state_type:are_same(holder.entity.key, state, stored)
end

---@param holder tributary.Holder one that has ended
---@return tributary.Failure? failure if the state in memory is not what was stored
function endings.loss(holder)
  if
    holder.is_brief
    or not (holder.is_rewound or holder.ending == "aborted" or endings.has_unsaved(holder))
  then
    return nil
  end
  local cause, was_let_go = holder.cause, (holder.view.header.lease or {}).holder ~= holder.id
  local why = cause and failures.text(cause)
    or was_let_go and "the state was changed after its last save: stop changing it in before_save"
    or words(holder)
  if holder:may_have_written() then -- a game must not refund what may yet be stored
    local text =
      "the lease on %s has ended, and its last save got no answer, so it may or may not be stored: %s"
    return failures.new(
      "outcome_unknown",
      text:format(holder.entity:name(), why),
      { reason = "unsaved" }
    )
  end
  local text = "the lease on %s has ended with changes unsaved, and the last saved state stands: %s"
  return failures.new(
    cause and cause.code or "conflict",
    text:format(holder.entity:name(), why),
    { reason = "unsaved" }
  )
end

return endings
