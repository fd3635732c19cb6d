-- The leases that one host holds, of every type.
local all = require("tributary.driver.all")
local Call = require("tributary.driver.call")
local HeldLeases = require("tributary.lease.held_leases")
local Listeners = require("tributary.lease.listeners")
local tables = require("tributary.support.tables")
local trades = require("tributary.lease.transaction.trades")
local transact = require("tributary.lease.transaction.transact")

---@class tributary.HostLeases
---@field private by_type table<string, tributary.HeldLeases>
---@field private listeners tributary.Listeners
---@field private is_closed boolean?
local HostLeases = {}
HostLeases.__index = HostLeases

local RELEASES_AT_ONCE = 512

---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.HostLeases
function HostLeases.new(store, logger)
  return setmetatable({ by_type = {}, listeners = Listeners.new(store, logger) }, HostLeases)
end

---@param state_type tributary.StateType
---@param backups tributary.Backups
---@return tributary.HeldLeases
function HostLeases:add_type(state_type, backups)
  local leases = HeldLeases.new(state_type, backups, self.listeners)
  self.by_type[state_type.definition.name] = leases
  if self.is_closed then -- `host:stop` is still under way
    leases:close(Call.begin())
  end
  return leases
end

---@param leases tributary.HeldLeases
---@return boolean
function HostLeases:owns(leases)
  return self.by_type[leases.state_type.definition.name] == leases
end

---@param call tributary.Call
---@param leases tributary.Lease[]
---@return tributary.Failure?
function HostLeases:save_together(call, leases)
  return trades.save_together(call:as_upkeep(), self, leases)
end

---@param call tributary.Call
---@param participants (tributary.Lease|tributary.Ref)[]
---@param fn function
---@param operation_id string?
---@return boolean? committed, any refusal
function HostLeases:transact(call, participants, fn, operation_id)
  return transact(call, self, participants, fn, operation_id)
end

---Runs before `close`. It waits for any callback that is changing a state. It raises inside such a
---callback, and where the store cannot be called.
---@param call tributary.Call
---@return tributary.Failure?
function HostLeases:prepare_to_close(call)
  for _, name in ipairs(tables.sorted_keys(self.by_type)) do
    for _, holder in ipairs(self.by_type[name]:all()) do
      local failure = holder.game:await_idle(call)
      if failure then
        return failure
      end
      holder.entity:require_driver(call)
    end
  end
end

---Releases every lease, side by side, and lets no more be acquired.
---@param call tributary.Call
---@return tributary.Failure? failure the first that lost changes, or else the first
function HostLeases:close(call)
  local jobs, first = {}, nil
  self.is_closed = true
  for _, name in ipairs(tables.sorted_keys(self.by_type)) do
    for _, job in ipairs(self.by_type[name]:close(call:as_upkeep())) do
      jobs[#jobs + 1] = job
    end
  end
  all.each(#jobs, RELEASES_AT_ONCE, function(position)
    local failure = jobs[position]()
    if failure and not (first and (first.reason == "unsaved" or failure.reason ~= "unsaved")) then
      first = failure
    end
  end)
  self.listeners:close(call)
  return first
end

return HostLeases
