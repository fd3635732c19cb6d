-- The leases that one host holds on one type, and how it comes by them.
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local claims = require("tributary.lease.claims")
local core = require("tributary.core")
local duties = require("tributary.lease.duties")
local failures = require("tributary.support.failure")
local Holder = require("tributary.lease.holder")
local Line = require("tributary.driver.line")
local new_lease = require("tributary.lease.lease")
local rules = require("tributary.lease.rules")
local settling = require("tributary.lease.settling")
local tables = require("tributary.support.tables")

---@class tributary.AcquireOptions: tributary.CallOptions
---@field on_lost? fun(lease: tributary.Lease, reason: tributary.Ending, failure: tributary.Failure?)
---@field on_message? fun(lease: tributary.Lease, message: any): any
---@field default? fun(entity_id: string): any

---@class tributary.Holdings
---@field backups tributary.Backups
---@field keepers tributary.Keepers
---@field private state_type tributary.StateType
---@field private terms { duration: number, autosave: number }?
---@field private holders table<string, tributary.Holder>
---@field private acquiring table<string, tributary.Line>
---@field private phase number
---@field private closed boolean?
local Holdings = {}
Holdings.__index = Holdings

local DEFAULTS = { duration = 15, autosave = 30 }
local SPARE_SECONDS = 30
local OPTIONS =
  Call.options({ on_lost = "function", on_message = "function", default = "function" })
-- Its multiples spread evenly, however many there are.
local GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

---@param state_type tributary.StateType
---@param backups tributary.Backups
---@param keepers tributary.Keepers
---@return tributary.Holdings
function Holdings.new(state_type, backups, keepers)
  local given = state_type.definition.leases
  return setmetatable({
    state_type = state_type,
    backups = backups,
    keepers = keepers,
    terms = given and tables.merge(DEFAULTS, given ~= true and given or nil) or nil,
    holders = {},
    acquiring = {},
    phase = 0,
  }, Holdings)
end

function Holdings:require_leases()
  if not self.terms then
    failures.raise(
      "invalid_operation",
      self.state_type.definition.name .. " does not have the type option `leases`"
    )
  end
  self.state_type:require_feature("supports_conditions")
end

---@return nil, string message, tributary.Failure failure
local function stopped()
  return failures.new("invalid_operation", "the host has been stopped", { reason = "closed" })
end

---@param entity tributary.Entity
---@param id string
---@param timeout number
local function withdraw(entity, id, timeout)
  Call.detach(function()
    claims.withdraw(Call.begin({ timeout = timeout }), entity, id)
  end)
end

---@private
---@param call tributary.Call
---@param entity tributary.Entity
---@param entity_id string
---@param id string
---@param options tributary.AcquireOptions
---@return tributary.Holder? holder, string? message, tributary.Failure? failure
function Holdings:take(call, entity, entity_id, id, options)
  local state_type, terms = self.state_type, self.terms --[[@as table]]
  local view, _, failure = claims.take(call, state_type, entity, id, terms.duration)
  local state
  if view then
    view, _, failure = settling.settle(call, entity, view)
  end
  if view and view.state then
    state, _, failure = state_type:decode(entity.key, view.state, view.header.schema)
  elseif view then
    state, _, failure = state_type:default(entity_id, options.default)
  end
  if not view or failure then
    return failures.pass(failure)
  elseif (view.header.lease or {}).holder ~= id then
    return claims.refuse(entity)
  elseif self.closed then
    return stopped()
  end

  self.phase = (self.phase + GOLDEN_RATIO) % 1
  local holder = Holder.new({
    id = id,
    state_type = state_type,
    entity = entity,
    holdings = self,
    options = tables.merge(options),
    view = view,
    plan = rules.plan(terms.duration, terms.autosave, core.now(), self.phase),
  })
  holder.lease = new_lease(holder, entity_id, state)
  return holder
end

---@param entity_id string
---@param options tributary.AcquireOptions?
---@return tributary.Lease? lease, string? message, tributary.Failure? failure
function Holdings:acquire(entity_id, options)
  self:require_leases()
  local call, given = Call.begin(options, OPTIONS, self.terms.duration + SPARE_SECONDS)
  local entity, _, failure = self.state_type:entity(entity_id)
  local earlier = self.holders[entity_id]
  if not entity then
    return failures.pass(failure)
  elseif self.closed then
    return stopped()
  elseif (earlier and not earlier.leaving) or Line.is_taken(self.acquiring, entity_id) then
    return failures.new(
      "conflict",
      "this process already holds, or is acquiring, " .. entity:name(),
      { reason = "leased" }
    )
  end

  local id = core.random_id()
  local function take()
    local unreleased = earlier and duties.release(call, earlier, "released")
    if unreleased and not earlier.ended then
      return failures.not_applied(unreleased)
    end
    return self:take(call, entity, entity_id, id, given)
  end
  local give_up = bind(withdraw, entity, id, self.terms.duration + 1)
  local line = Line.of(self.acquiring, entity_id, call)
  local returned, holder, message, refusal = pcall(line.run, line, call, take, give_up)
  if not returned or not holder then
    give_up()
    return tables.finally(nil, returned, holder, message, refusal)
  end

  self.holders[entity_id] = holder
  self.keepers:attend(holder, call:find_driver())
  if holder.view.header.mail then
    self:wake(holder)
  end
  return holder.lease
end

---@param entity_id string
---@return tributary.Lease?
function Holdings:lease_of(entity_id)
  local holder = self.holders[entity_id]
  return holder and not holder.leaving and holder.lease or nil
end

---Has the holder's keeper come by soon.
---@param holder tributary.Holder
---@param seconds? number
function Holdings:wake(holder, seconds)
  self.keepers.hasten(holder, core.now() + (seconds or 0))
end

---Tells this process's holder, if there is one, that its record has changed.
---@param entity_id string
function Holdings:nudge(entity_id)
  local holder = self.holders[entity_id]
  if holder then
    holder.has_news = true
    self:wake(holder)
  end
end

---Has this process's holder, if there is one, find out now whether it still holds the entity.
---@param call tributary.Call
---@param entity_id string
function Holdings:review(call, entity_id)
  local holder = self.holders[entity_id]
  if holder then
    holder:flush(call, true)
  end
end

---@param holder tributary.Holder
function Holdings:forget(holder)
  self.holders[holder.lease.entity_id] = nil
  self.keepers.dismiss(holder)
end

---Lets no more be acquired.
---@return tributary.Holder[] holders
function Holdings:close()
  local holders = {}
  self.closed = true
  for position, entity_id in ipairs(tables.sorted_keys(self.holders)) do
    holders[position] = self.holders[entity_id]
    holders[position].leaving = holders[position].leaving or "released"
  end
  return holders
end

return Holdings
