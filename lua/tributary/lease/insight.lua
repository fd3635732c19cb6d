-- What the library's own users of a lease may know and do, beyond what a game may.
local insight = {}

---The number of the last write to its record that its holder knows of.
---@param lease tributary.Lease
---@return integer
function insight.writes(lease)
  return lease._holder.view.header.writes
end

---Unlike `not lease:is_held()`, this is final. It includes a lease that is being let go.
---@param lease tributary.Lease
---@return boolean
function insight.has_ended(lease)
  return lease._holder.phase ~= "holding"
end

---Polls it, unless its upkeep runs in the background of this call.
---@param lease tributary.Lease
---@param call tributary.Call
function insight.poll_if_unattended(lease, call)
  if not lease._holder.upkeep:runs_beside(call) then
    lease:poll(call:inner_options())
  end
end

return insight
