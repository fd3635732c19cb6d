-- Each switches off one safeguard of the loaded library, to show that the simulation notices.
local safeguards = {}

-- `replacement` gets the original function, and then its arguments.
local function replace(module_name, field, replacement)
  local module = require("tributary." .. module_name)
  local original = assert(module[field], module_name .. " has no " .. field)
  module[field] = function(...)
    return replacement(original, ...)
  end
end

-- A transaction is rolled back without a write that keeps it from committing.
function safeguards.fence()
  replace("record.recovery", "decide", function(decide, call, entity, pending, may_fence)
    local committed, failure = decide(call, entity, pending, false)
    if committed == nil and may_fence and not failure then
      return false
    end
    return committed, failure
  end)
end

-- That write leaves the epoch as it is.
function safeguards.epoch()
  replace("record.header", "with", function(with, header, changes)
    return with(header, changes.epoch and changes.lease == nil and {} or changes)
  end)
end

-- A save leaves out the ids of what it stores.
function safeguards.ids()
  replace("lease.drafts", "saved", function(saved, base, ...)
    local draft = saved(base, ...)
    draft.header.operations = base.header.operations
    return draft
  end)
end

function safeguards.write_ids()
  replace("record.header", "fate", function()
    return "refused"
  end)
end

-- A lease stands after a refused gift, though a later transaction has its state without that gift.
function safeguards.refusal()
  replace("lease.transaction", "part_with_caller", function(part, transaction)
    transaction:tell("heard")
    return part(transaction)
  end)
end

-- A state is saved before the sender of a refused gift has put that back.
function safeguards.caller()
  replace("lease.transaction", "advance", function(advance, transaction, call)
    transaction:tell("heard")
    return require("tributary.lease.transaction.phases").is_decided(transaction.phase) and nil
      or advance(transaction, call)
  end)
end

function safeguards.autosave()
  replace("lease.holder_phases", "new", function(new, ...)
    local holder = new(...)
    holder.save_at = math.huge
    return holder
  end)
end

-- The game is not told of a loss.
function safeguards.telling()
  replace("lease.endings", "loss", function() end)
end

-- Upkeep waits behind a loop's other calls.
function safeguards.lanes()
  replace("driver.lanes", "new", function(new, ...)
    local lanes = new(...)
    lanes.upkeep.unsent = lanes.calls.unsent
    return lanes
  end)
end

-- Nobody tells a holder that waits for notices.
function safeguards.notices()
  replace("record.notices", "leave", function() end)
end

-- Nothing starts a job whose timer was dropped.
function safeguards.watchdog()
  replace("driver.watchdog", "tick", function() end)
end

-- A record that went back in time is taken for a stale read, for ever.
function safeguards.rewinding()
  replace("lease.holder_phases", "next", function(next_step, ...)
    local action, changes = next_step(...)
    if not (changes and changes.is_rewound) then
      return action, changes
    end
  end)
end

-- A lease that is handed over ends without a word to the game.
function safeguards.ending()
  replace("lease.game", "notify", function(notify, game, name, arguments)
    local reason, failure = arguments()
    return (reason ~= "handed_over" or failure) and notify(game, name, arguments)
  end)
end

-- An abort leaves a transaction's changes in memory.
function safeguards.undo()
  replace("lease.transaction.undo", "restore", function() end)
end

-- An abort puts back a state that the game has built upon, and keeps its lease.
function safeguards.built_upon()
  replace("lease.transaction.undo", "has_changed_since", function()
    return false
  end)
end

-- Once and mail change a state that an abort may yet put back.
function safeguards.waiting()
  replace("lease.agenda", "is_provisional", function()
    return false
  end)
end

-- Only leases remember a transaction's id.
function safeguards.remembering()
  replace("lease.holder", "capture_with", function(capture_with, holder, list, id)
    return capture_with(holder, list, not holder.is_brief and id or nil)
  end)
end

-- A brief hold that has gone silent is waited for without end.
function safeguards.brief()
  replace("lease.newcomer", "next", function(next_move, watch, view, ...)
    local move, silence = next_move(watch, view, ...)
    return move == "take" and silence and view.header.lease.brief and "wait" or move, silence
  end)
end

-- A message makes a mailbox, though its recipient had to exist.
function safeguards.must_exist()
  replace("record.mailbox", "message", function(message, value, options)
    return message(value, { operation_id = options and options.operation_id })
  end)
end

return safeguards
