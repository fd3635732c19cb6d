-- Trades and gifts: transactions whose changes the game has made itself, before the call.
local check = require("tributary.support.check")
local commit = require("tributary.lease.transaction.commit")
local endings = require("tributary.lease.endings")
local failures = require("tributary.support.failure")

local trades = {}

---Saves the holders' states as the game has changed them, and sends the messages.
---@param call tributary.Call
---@param holders tributary.Holder[]
---@param outgoing tributary.Outgoing[]
---@return tributary.Failure?
function trades.run(call, holders, outgoing)
  holders[1].entity:require_driver(call)
  for _, holder in ipairs(holders) do
    if holder.phase == "holding" then
      holder.game:before_save("save")
    end
  end
  local captures, refusal = {}, nil
  for _, holder in ipairs(holders) do
    local capture, failure = holder:capture()
    if holder.phase ~= "holding" then
      failure = endings.refusal(holder)
    elseif capture and not capture.state then
      failure = failures.new("argument", "lease.state is nil")
    end
    captures[holder] = capture
    refusal = refusal or failure
  end
  return commit(call, { holders = holders, captures = captures, outgoing = outgoing }, refusal)
end

---@param call tributary.Call
---@param host tributary.HostLeases
---@param leases tributary.Lease[]
---@return tributary.Failure?
function trades.save_together(call, host, leases)
  local holders, is_listed = {}, {}
  for _, lease in ipairs(leases) do
    local holder = lease._holder
    if holder.phase ~= "ended" and not host:owns(holder.owner) then
      check.misuse("the lease on %s belongs to another host", holder.entity:name())
    end
    holder.game:require_idle()
    if not is_listed[holder] then
      holders[#holders + 1], is_listed[holder] = holder, true
    end
  end
  return holders[1] and trades.run(call, holders, {})
end

return trades
