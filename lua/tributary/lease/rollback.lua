-- What an abort does to the states in memory, which already hold the transaction's changes.
local drafts = require("tributary.lease.drafts")
local Holder = require("tributary.lease.holder")

local rollback = {}

---Whether the game has changed the state since the transaction took it, or has put it into another.
---@param holder tributary.Holder
---@param capture tributary.Capture
---@return boolean
function rollback.is_built_upon(holder, capture)
  local state = not holder.queue[1] and holder.game:encode()
  return not (state and holder.owner.state_type:are_same(holder.entity.key, state, capture.state))
end

---The state from before the transaction. The game's tables are left as they are.
---@param holder tributary.Holder
---@param undo fun()
---@param number integer of the transaction's capture, so that it answers only the saves called before that
---@return tributary.Capture
local function capture_earlier(holder, undo, number)
  local redo = holder.game:checkpoint()
  undo()
  local capture = holder:capture()
  redo()
  if capture then
    capture.number = number
  end
  return capture or drafts.EMPTY_CAPTURE
end

---Puts each state back, and keeps its lease. A state that the game has built upon cannot be put back, so
---its lease stores the earlier one, and ends.
---@param transaction tributary.Transaction one with `undos`, which has left its holders' queues
function rollback.undo(transaction)
  local events, undos = {}, {}
  for _, holder in ipairs(transaction.holders) do
    local capture, undo = transaction.captures[holder], transaction.undos[holder.game]
    if not holder.is_brief and rollback.is_built_upon(holder, capture) then
      local earlier = capture_earlier(holder, undo, capture.number)
      events[holder] = { name = "fall_back", capture = earlier, failure = transaction.failure }
    else
      undos[#undos + 1] = undo
    end
  end
  for _, undo in ipairs(undos) do -- only now, since two states may share a table
    undo()
  end
  Holder.tell_all(transaction.holders, events)
end

---For changes that cannot be undone, or may have been stored: nothing more of these states may be saved.
---@param transaction tributary.Transaction
function rollback.end_leases(transaction)
  local events = {}
  for _, holder in ipairs(transaction.holders) do
    events[holder] = { name = "abort", failure = transaction.failure }
  end
  Holder.tell_all(transaction.holders, events)
end

return rollback
