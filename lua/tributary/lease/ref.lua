-- The name of an entity whose type has leases, whoever holds it.
local check = require("tributary.support.check")
local mailbox = require("tributary.record.mailbox")

---@class tributary.Ref
---@field entity_id string
---@field _leases tributary.HeldLeases
local Ref = { __name = "tributary.ref" }

---@param leases tributary.HeldLeases
---@param entity_id string
---@return tributary.Ref
function Ref.new(leases, entity_id)
  check.argument(entity_id, "string", "entity_id")
  return setmetatable({ entity_id = entity_id, _leases = leases }, Ref)
end

---@param value tributary.Ref|tributary.Lease
---@param name string the argument's
---@return tributary.Ref
function Ref.of(value, name)
  local kind = check.kind_of(value)
  if kind == "tributary.lease" then
    return Ref.new(value._holder.owner, value.entity_id)
  elseif kind ~= "tributary.ref" then
    check.misuse("%s must be a lease or a ref, not %s", name, kind)
  end
  return value --[[@as tributary.Ref]]
end

---A message for it, to go with a transaction on `store`.
---@param ref tributary.Ref
---@param store tributary.Store
---@param value any
---@param options? { must_exist?: boolean }
---@return tributary.Outgoing? outgoing, tributary.Failure? failure
function Ref.outgoing(ref, store, value, options)
  local state_type = ref._leases.state_type
  if state_type.store ~= store then
    check.misuse("the recipient belongs to another host")
  end
  local recipient, failure = state_type:entity(ref.entity_id)
  local message
  if recipient then
    message, failure = mailbox.message(value, options)
  end
  return message and { recipient = recipient, leases = ref._leases, message = message }, failure
end

return Ref
