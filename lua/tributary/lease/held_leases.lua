-- The leases that one host holds on one type, and how it comes by them.
local acquire = require("tributary.lease.acquire")
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local Game = require("tributary.lease.game")
local Holder = require("tributary.lease.holder")
local holder_phases = require("tributary.lease.holder_phases")
local leaving = require("tributary.lease.leaving")
local Mutex = require("tributary.driver.mutex")
local new_lease = require("tributary.lease.lease")
local OwnBids = require("tributary.lease.own_bids")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")
local Upkeep = require("tributary.lease.upkeep")

---@class tributary.AcquireOptions: tributary.CallOptions
---@field before_save? fun(lease: tributary.Lease, reason: "autosave"|"save"|"handover"|"release")
---@field after_change? fun(lease: tributary.Lease)
---@field on_save_failed? fun(lease: tributary.Lease, failure: tributary.Failure)
---@field on_lost? fun(lease: tributary.Lease, reason: tributary.Ending, failure: tributary.Failure?)
---@field on_message? fun(lease: tributary.Lease, message: any): any
---@field default? fun(entity_id: string): any

---@class tributary.HeldLeases
---@field state_type tributary.StateType
---@field backups tributary.Backups
---@field bids tributary.OwnBids
---@field turns tributary.Mutex by entity id, for `acquire` and `transact`
---@field writing tributary.Mutex by holder
---@field polling tributary.Mutex the same
---@field releasing tributary.Mutex the same
---@field transacting tributary.Mutex by transaction; and by first holder, for their callers
---@field quiet_until number about late checks
---@field private terms { duration: number, autosave: number, interval: number?, needs_touch: boolean? }?
---@field private listeners tributary.Listeners
---@field private holders table<string, tributary.Holder>
---@field private offset number
local HeldLeases = {}
HeldLeases.__index = HeldLeases

local DEFAULTS = { duration = 15, autosave = 30, interval = 0.25 }
local SPARE_SECONDS = 30
local OPTIONS = Call.options({
  before_save = "function",
  after_change = "function",
  on_save_failed = "function",
  on_lost = "function",
  on_message = "function",
  default = "function",
})
-- Its multiples spread evenly, however many there are.
local GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

---@param given table the type's `leases`
---@return table
local function terms_of(given)
  local duration, notify = given.duration or DEFAULTS.duration, given.notify
  local interval = notify and (notify ~= true and notify.interval or DEFAULTS.interval)
  return {
    duration = duration,
    autosave = given.autosave or DEFAULTS.autosave,
    interval = interval and math.min(interval, agenda.period({ duration = duration })) or nil,
    needs_touch = given.touch,
    stamp_every = given.stamp_every, -- only a follower's own type has it
  }
end

---@param state_type tributary.StateType
---@param backups tributary.Backups
---@param listeners tributary.Listeners the host's
---@return tributary.HeldLeases
function HeldLeases.new(state_type, backups, listeners)
  local given = state_type.definition.leases
  return setmetatable({
    state_type = state_type,
    backups = backups,
    bids = OwnBids.new(),
    turns = Mutex.new(),
    writing = Mutex.new(),
    polling = Mutex.new(),
    releasing = Mutex.new(),
    transacting = Mutex.new(),
    quiet_until = 0,
    terms = given and terms_of(given ~= true and given or {}) or nil,
    listeners = listeners,
    holders = {},
    offset = 0,
  }, HeldLeases)
end

function HeldLeases:require_leases()
  if not self.terms then
    failures.raise(
      "invalid_operation",
      self.state_type.definition.name .. " does not have the type option `leases`"
    )
  end
  self.state_type:require_feature("supports_conditions")
end

---@param entity tributary.Entity
---@return tributary.Holder?
function HeldLeases:holder_of(entity)
  return self.holders[entity.key.stream.entity_id]
end

---Whether it is a brief holder that no transaction has, or waits for.
---@param holder tributary.Holder
---@return boolean
function HeldLeases:is_unused(holder)
  return holder.is_brief == true and not self.turns:held_on(holder.entity.key.stream.entity_id)
end

---Ends what this host has left on the bid's entity: a holder that is brief or leaving, and other bids.
---@private
---@param call tributary.Call
---@param bid tributary.OwnBid
---@return tributary.Failure?
function HeldLeases:make_way(call, bid)
  local previous = self:holder_of(bid.entity)
  if previous and previous.is_brief then
    previous:tell({ name = "leave" })
  end
  local unreleased = previous and previous:drive(call, "release")
  if previous and previous.phase ~= "ended" then
    return failures.not_applied(unreleased or acquire.refusal(bid.entity))
  end
  return failures.not_applied(self.bids:withdraw_others(call, bid))
end

---@param call tributary.Call
---@param bid tributary.OwnBid an open one, whose caller has its turn in `turns`
---@return tributary.View? view one that names the bid as its holder, and has no pending state
---@return tributary.Failure? failure
function HeldLeases:take(call, bid)
  local state_type, entity = self.state_type, bid.entity
  local failure, view = bid.refusal or self:make_way(call, bid), nil
  if not failure and self.terms.interval and bid.wants == "lease" then
    bid.listener = self.listeners:on(Call.background_driver())
  end
  if bid.listener then
    bid.server, failure =
      bid.listener.id, bid.listener:prepare(call, self.terms.interval, self.terms.duration)
  end
  if not failure then
    view, failure = entity:read(call)
  end
  local is_leased = view and view.header and view.header.lease
  if view and is_leased and view.state and view.state.schema < state_type.schema then
    -- A migration that fails here must not have cost the holder its player.
    failure = select(2, state_type:decode(entity.key, view.state))
  end
  if view and not failure then
    local take = bid.wants == "brief" and acquire.take_unless_leased or acquire.take_patiently
    view, failure = take(call, state_type, bid, view)
  end
  if view and not failure then
    view, failure = recovery.settle_state(call, entity, view)
  end
  if view and not failure and (view.header.lease or {}).holder ~= bid.id then
    failure = acquire.refusal(entity)
  end
  failure = bid.refusal or failure
  return not failure and view or nil, failure
end

---@param bid tributary.OwnBid
---@param view tributary.View from `take`
---@param terms table for `holder_phases.new`
---@param callbacks tributary.AcquireOptions
---@return tributary.Holder
function HeldLeases:hold(bid, view, terms, callbacks)
  local entity, entity_id = bid.entity, bid.entity.key.stream.entity_id
  self.offset = (self.offset + GOLDEN_RATIO) % 1
  local holder =
    holder_phases.new(bid.id, view, terms, core.now(), bid.wants == "brief" and 0 or self.offset)
  holder.entity, holder.owner, holder.listener = entity, self, bid.listener
  holder.game = Game.new(new_lease(holder, entity_id), callbacks, self.state_type, entity:name())
  holder.upkeep = Upkeep.new(holder)
  self.holders[entity_id] = Holder.new(holder)
  self.bids:remove(bid)
  if bid.listener then
    bid.listener:add(holder)
  end
  holder:wake()
  return holder
end

---@private
---@param bid tributary.OwnBid
---@param taken { view: tributary.View, state: any }
---@param options tributary.AcquireOptions
---@return tributary.Lease
function HeldLeases:begin_lease(bid, taken, options)
  local state_type, stored = self.state_type, taken.view.state
  local terms = tables.merge(self.terms, { takes_messages = options.on_message ~= nil })
  terms.interval = bid.listener and terms.interval or nil -- nothing could listen in a script
  if stored and stored.schema < state_type.schema then
    terms.save_at = 0 -- until the record shows its new schema, an older server would ask for it
  end
  local game = self:hold(bid, taken.view, terms, tables.merge(options)).game
  game.lease.state = taken.state

  local returned, invalid = pcall(state_type.validate, state_type, taken.state)
  if stored and (invalid or not returned) then
    game:log("error", "it cannot be saved until it is mended: " .. tostring(invalid))
  end
  return game.lease
end

---@param entity_id string
---@param options tributary.AcquireOptions?
---@return tributary.Lease? lease, tributary.Failure? failure
function HeldLeases:acquire(entity_id, options)
  self:require_leases()
  local duration = self.terms.duration
  local call, given = Call.begin(options, OPTIONS, self:patience())
  if (call:find_driver() or {}).will_fork then
    failures.raise(
      "invalid_operation",
      "every worker would inherit a lease from init_by_lua: acquire it in a worker"
    )
  end
  local entity, failure = self.state_type:entity(entity_id)
  if not entity or self.bids.refusal then
    return nil, failure or self.bids.refusal
  elseif
    self:lease_of(entity_id) or self.turns:held_on(entity_id) and self.bids:is_acquiring(entity)
  then
    local text = "this process already holds, or is acquiring, " .. entity:name()
    return nil, failures.new("conflict", text, { reason = "leased" })
  end

  local bid = {
    id = core.random_id(),
    wants = "lease",
    asks = "request",
    entity = entity,
    duration = duration,
  }
  self.bids:open(bid, call)
  local give_up = bind(self.bids.abandon, self.bids, bid, leaving.clean_up_seconds(call, duration))
  local returned, taken, refusal = pcall(Mutex.run, self.turns, entity_id, call, function()
    local view, problem = self:take(call, bid)
    local state
    if view then
      state, problem = self.state_type:open(entity.key, view.state, given.default)
    end
    return not problem and { view = view, state = state } or nil, problem
  end, give_up)
  if returned and taken and not bid.refusal then
    return self:begin_lease(bid, taken, given)
  end
  refusal = bid.refusal or refusal
  return tables.finally(give_up, returned, not returned and taken or nil, refusal)
end

---@param entity_id string
---@return tributary.Lease?
function HeldLeases:lease_of(entity_id)
  local holder = self.holders[entity_id]
  return holder and holder.phase == "holding" and not holder.is_brief and holder.game.lease or nil
end

---Tells this process's holder, if there is one, that its record has changed.
---@param entity_id string
function HeldLeases:nudge(entity_id)
  local holder = self.holders[entity_id]
  if holder then
    holder:tell({ name = "news" })
    holder:wake()
  end
end

---Has this process's holder, if there is one, find out now whether it still holds the entity.
---@param call tributary.Call
---@param entity_id string
function HeldLeases:review(call, entity_id)
  local holder = self.holders[entity_id]
  if holder then
    holder:drive(call:as_upkeep(), "poll")
  end
end

---Has this process's holder, if there is one, save and let go. In a script it could not answer a request.
---@param call tributary.Call
---@param entity_id string
---@return tributary.Failure?
function HeldLeases:hand_over(call, entity_id)
  local holder = self.holders[entity_id]
  if not holder or holder.upkeep:runs_beside(call) then
    return nil
  end
  holder.game:require_idle()
  holder.entity:require_driver(call)
  holder:tell({ name = "hand_over" })
  local failure = holder:drive(call, "release")
  return holder.phase ~= "ended" and failures.not_applied(failure) or nil
end

---@return number seconds the default timeout of a call that may have to wait for a holder
function HeldLeases:patience()
  return (self.terms or DEFAULTS).duration + SPARE_SECONDS
end

---@param holder tributary.Holder one that has ended
function HeldLeases:forget(holder)
  if self:holder_of(holder.entity) == holder then
    self.holders[holder.entity.key.stream.entity_id] = nil
  end
  if holder.listener then
    holder.listener:remove(holder)
  end
  local has_let_go = (holder.view.header.lease or {}).holder ~= holder.id
  if not has_let_go and (holder.ending == "aborted" or holder.is_rewound) then
    local bid = { id = holder.id, asks = "request", entity = holder.entity, has_written = true }
    self.bids:open(bid)
    self.bids:abandon(bid, holder.duration + 1)
  end
end

---@return tributary.Holder[]
function HeldLeases:all()
  local all = {}
  for position, entity_id in ipairs(tables.sorted_keys(self.holders)) do
    all[position] = self.holders[entity_id]
  end
  return all
end

---Lets no more be acquired, and has every holder begin to leave.
---@param call tributary.Call
---@return (fun(): tributary.Failure?)[] jobs that leave no record naming this host
function HeldLeases:close(call)
  local jobs = self.bids:close(call)
  for position, holder in ipairs(self:all()) do
    holder:tell({ name = "leave" })
    table.insert(jobs, position, bind(leaving.release_finally, holder, call))
  end
  return jobs
end

return HeldLeases
