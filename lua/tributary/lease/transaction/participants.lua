-- The leases and refs that `host:transact` is given, checked and put in order.
local check = require("tributary.support.check")
local Ref = require("tributary.lease.ref")
local text = require("tributary.support.text")

---@class tributary.Participant
---@field name string
---@field leases tributary.HeldLeases
---@field entity tributary.Entity
---@field holder tributary.Holder? a lease's from the start; a ref's once it is held
---@field is_lease boolean?

---@class tributary.Participants
---@field given tributary.Participant[] as the function gets them
---@field sorted tributary.Participant[] each once, in the order of their keys

local MOST = 50

---@param list any
---@return tributary.Ref[]
local function refs_of(list)
  check.argument(list, "table", "participants")
  local refs = {}
  for _ in pairs(list) do -- not ipairs, which would stop at a nil and drop the rest
    refs[#refs + 1] = Ref.of(list[#refs + 1], ("participants[%d]"):format(#refs + 1))
  end
  if not refs[1] or #refs > MOST then
    check.misuse("a transaction has 1 to %d participants, not %d", MOST, #refs)
  end
  return refs
end

---@param host tributary.HostLeases
---@param list (tributary.Lease|tributary.Ref)[]
---@return tributary.Participants? participants, tributary.Failure? failure
return function(host, list)
  local given, sorted, by_name = {}, {}, {}
  for position, ref in ipairs(refs_of(list)) do
    local leases = ref._leases
    if not leases.bids.refusal and not host:owns(leases) then
      check.misuse("participants[%d] belongs to another host", position)
    end
    local entity, failure = leases.state_type:entity(ref.entity_id)
    if not entity or leases.bids.refusal then
      return nil, failure or leases.bids.refusal
    end
    local name = entity:name()
    if not by_name[name] then
      by_name[name] = { name = name, leases = leases, entity = entity }
      table.insert(sorted, by_name[name])
    end
    local participant, holder = by_name[name], list[position]._holder
    -- Of two leases on one entity, one has ended. That one counts, so that the call is refused.
    if holder and (not participant.holder or holder.phase ~= "holding") then
      participant.holder, participant.is_lease = holder, true
    end
    given[position] = participant
  end
  table.sort(sorted, function(a, b)
    return text.is_before(a.name, b.name)
  end)
  return { given = given, sorted = sorted }
end
