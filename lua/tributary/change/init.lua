-- Every change to a record by someone who does not hold it, whether a call or a command. Each knows
-- about frames, leases, transactions and backups. `cli/` and `state/` write only through this folder,
-- and `spec/lint` checks that.
local mailbox = require("tributary.record.mailbox")
local Outbox = require("tributary.record.outbox")
local reindex = require("tributary.change.reindexing")
local removals = require("tributary.change.removals")
local replacements = require("tributary.change.replacements")
local saves = require("tributary.change.saves")

local change = {
  -- By a program that has the type. These leave a held record alone.
  remember = saves.remember,
  read_to_change = saves.read_to_change,
  read_matching = saves.read_matching,
  write = saves.write,
  create = saves.create,
  replace = saves.replace,

  -- By such a program, also to a held record.
  reindex = reindex,

  -- By an operator. These have a holder save and let go first.
  replace_state = replacements.replace_state,
  restore = replacements.restore,
  replace_record = replacements.replace_record,
  create_record = replacements.create_record,

  -- These end a lease.
  delete = removals.delete,
  erase = removals.erase,
  prune = removals.prune,
}

---@return tributary.Outbox
function change.new_outbox()
  return Outbox.new(mailbox.post)
end

---@param call tributary.Call
---@param outbox tributary.Outbox
---@param entity tributary.Entity
---@param value any
---@param options { operation_id?: string, must_exist?: boolean }
---@return tributary.Failure?
function change.send(call, outbox, entity, value, options)
  local message, failure = mailbox.message(value, options)
  return message and select(2, outbox:send(call, entity, message)) or failure
end

return change
