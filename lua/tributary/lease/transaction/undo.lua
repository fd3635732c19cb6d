-- What an abort does to the states in memory, which already hold the transaction's changes.
local drafts = require("tributary.lease.drafts")
local Game = require("tributary.lease.game")
local Holder = require("tributary.lease.holder")

local undo = {}

---Whether the game has changed the state since the transaction took it, or has put it into another.
---@param holder tributary.Holder
---@param capture tributary.Capture
---@return boolean
function undo.has_changed_since(holder, capture)
  local state = not holder.queue[1] and holder.game:encode()
  return not (state and holder.owner.state_type:are_same(holder.entity.key, state, capture.state))
end

---The state from before the transaction. The game's tables are left as they are.
---@param holder tributary.Holder
---@param go_back fun()
---@param number integer of the transaction's capture. It is reused, so that a later `save` is not reported as stored
---@return tributary.Capture
local function capture_earlier(holder, go_back, number)
  local go_forward = holder.game:checkpoint()
  go_back()
  local capture = holder:capture()
  go_forward()
  if capture then
    capture.number = number
  end
  return capture or drafts.EMPTY_CAPTURE
end

---Puts each state back, and keeps its lease. One that both the transaction and then the game have changed
---cannot be put back, so its lease stores the earlier one, and ends.
---@param transaction tributary.Transaction one that can be undone, and has left its holders' queues
function undo.restore(transaction)
  local games, events, unchanged = {}, {}, {}
  for position, holder in ipairs(transaction.holders) do
    games[position] = holder.game
  end
  for _, holder in ipairs(transaction.holders) do
    if holder.game.callbacks.after_change and not holder.is_announced then
      Game.call_back_among(games, holder.game, "before_save", "save") -- it may have changes elsewhere
    end
  end
  for _, holder in ipairs(transaction.holders) do
    local capture, state_type = transaction.captures[holder], holder.owner.state_type
    if holder.is_brief or not undo.has_changed_since(holder, capture) then
      table.insert(unchanged, holder.game)
    else
      local earlier = capture_earlier(holder, transaction.undos[holder.game], capture.number)
      if
        not (earlier.state and state_type:are_same(holder.entity.key, earlier.state, capture.state))
      then
        events[holder] = { name = "fall_back", capture = earlier, failure = transaction.failure }
      end
    end
  end
  for _, game in ipairs(unchanged) do -- only now, since two states may share a table
    transaction.undos[game]()
  end
  for _, game in ipairs(unchanged) do
    Game.call_back_among(games, game, "after_change")
  end
  Holder.tell_all(transaction.holders, events)
end

---For changes that cannot be undone, or may have been stored: nothing more of these states may be saved.
---@param transaction tributary.Transaction
function undo.end_leases(transaction)
  local events = {}
  for _, holder in ipairs(transaction.holders) do
    events[holder] = { name = "abort", failure = transaction.failure }
  end
  Holder.tell_all(transaction.holders, events)
end

return undo
