-- The leases that one host holds on one type, and how it comes by them.
local acquire = require("tributary.lease.acquire")
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local current = require("tributary.driver.current")
local failures = require("tributary.support.failure")
local Game = require("tributary.lease.game")
local Holder = require("tributary.lease.holder")
local holder_phases = require("tributary.lease.holder_phases")
local leaving = require("tributary.lease.leaving")
local Mutex = require("tributary.driver.mutex")
local new_lease = require("tributary.lease.lease")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")
local Upkeep = require("tributary.lease.upkeep")

---@class tributary.AcquireOptions: tributary.CallOptions
---@field before_save? fun(lease: tributary.Lease, reason: "autosave"|"save"|"handover"|"release")
---@field on_save_failed? fun(lease: tributary.Lease, failure: tributary.Failure)
---@field on_lost? fun(lease: tributary.Lease, reason: tributary.Ending, failure: tributary.Failure?)
---@field on_message? fun(lease: tributary.Lease, message: any): any
---@field default? fun(entity_id: string): any

---@class tributary.OwnBid: tributary.Bid
---@field call tributary.Call? while its acquire is under way
---@field fiber tributary.Fiber?
---@field listener tributary.Listener?

---@class tributary.HeldLeases
---@field state_type tributary.StateType
---@field backups tributary.Backups
---@field writing tributary.Mutex by holder
---@field polling tributary.Mutex the same
---@field releasing tributary.Mutex the same
---@field transacting tributary.Mutex by transaction; and by first holder, for their callers
---@field quiet_until number about late checks
---@field private terms { duration: number, autosave: number, interval: number?, needs_touch: boolean? }?
---@field private listeners tributary.Listeners
---@field private holders table<string, tributary.Holder>
---@field private acquiring tributary.Mutex by entity id
---@field private bids table<string, tributary.OwnBid[]> by entity id: what its record may name, and no holder has
---@field private offset number
---@field private is_closed boolean?
local HeldLeases = {}
HeldLeases.__index = HeldLeases

local DEFAULTS = { duration = 15, autosave = 30, interval = 0.25 }
local SPARE_SECONDS = 30
local OPTIONS = Call.options({
  before_save = "function",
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
    writing = Mutex.new(),
    polling = Mutex.new(),
    releasing = Mutex.new(),
    transacting = Mutex.new(),
    quiet_until = 0,
    terms = given and terms_of(given ~= true and given or {}) or nil,
    listeners = listeners,
    holders = {},
    acquiring = Mutex.new(),
    bids = {},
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

---@return tributary.Failure
local function stopped()
  return failures.new("invalid_operation", "the host has been stopped", { reason = "closed" })
end

---@private
---@param bid tributary.OwnBid
---@param is_open boolean
function HeldLeases:note_bid(bid, is_open)
  local entity_id = bid.entity.key.stream.entity_id
  local bids = tables.without(self.bids[entity_id] or {}, { bid })
  bids[#bids + 1] = is_open and bid or nil
  self.bids[entity_id] = bids[1] and bids or nil
end

---@package
---@param call tributary.Call
---@param bid tributary.OwnBid
---@return tributary.Failure?
function HeldLeases:withdraw(call, bid)
  bid.refusal = bid.refusal or stopped()
  local failure = bid.has_written and acquire.withdraw(call, bid) or nil
  if not failure then
    bid.has_written = false
    self:note_bid(bid, false)
  end
  return failure
end

---@param self tributary.HeldLeases
---@param bid tributary.OwnBid
---@param seconds number
local function withdraw_now(self, bid, seconds)
  pcall(self.withdraw, self, Call.begin({ timeout = seconds, upkeep = true }), bid)
end

---Takes a bid back in the store, so that nobody has to wait for it. If that fails, this host's next
---acquire of the entity tries again, and so does its stop.
---@package
---@param bid tributary.OwnBid
---@param seconds number
function HeldLeases:abandon(bid, seconds)
  bid.call, bid.fiber = nil, nil
  Call.detach(bind(withdraw_now, self, bid, seconds))
end

---@private
---@param call tributary.Call
---@param bid tributary.OwnBid
---@param options tributary.AcquireOptions
---@return { view: tributary.View, state: any }? taken, tributary.Failure? failure
function HeldLeases:take(call, bid, options)
  local state_type, entity = self.state_type, bid.entity
  local entity_id = entity.key.stream.entity_id
  local previous = self.holders[entity_id]
  local unreleased = previous and previous:drive(call, "release")
  if previous and previous.phase ~= "ended" then
    return nil, failures.not_applied(unreleased or acquire.refusal(entity))
  end
  for _, earlier in ipairs(self.bids[entity_id] or {}) do
    if earlier == bid then
      break
    end
    local failure = self:withdraw(call, earlier)
    if failure then
      return nil, failures.not_applied(failure)
    end
  end

  local view, failure, state
  bid.listener = self.terms.interval and self.listeners:on(call:find_driver())
  if bid.listener then
    bid.server, failure =
      bid.listener.id, bid.listener:prepare(call, self.terms.interval, self.terms.duration)
  end
  if not failure then
    view, failure = entity:read(call)
  end
  if
    view
    and view.state
    and view.state.schema < state_type.schema
    and (view.header or {}).lease
  then
    -- A migration that fails here must not have cost the holder its player.
    failure = select(2, state_type:decode(entity.key, view.state))
    view = not failure and view or nil
  end
  if view then
    view, failure = acquire.take(call, state_type, bid, view)
  end
  if view then
    view, failure = recovery.settle_state(call, entity, view)
  end
  if view and (view.header.lease or {}).holder ~= bid.id then
    return nil, bid.refusal or acquire.refusal(entity)
  elseif view then
    state, failure = state_type:open(entity.key, view.state, options.default)
  end
  return view and not failure and { view = view, state = state } or nil, bid.refusal or failure
end

---@private
---@param call tributary.Call
---@param bid tributary.OwnBid
---@param taken { view: tributary.View, state: any }
---@param options tributary.AcquireOptions
---@return tributary.Lease
function HeldLeases:hold(call, bid, taken, options)
  local entity, entity_id = bid.entity, bid.entity.key.stream.entity_id
  local terms = tables.merge(self.terms, { takes_messages = options.on_message ~= nil })
  terms.interval = bid.listener and terms.interval or nil -- nothing could listen in a script
  if taken.view.state and taken.view.state.schema < self.state_type.schema then
    terms.save_at = 0 -- until the record shows its new schema, an older server would ask for it
  end
  self.offset = (self.offset + GOLDEN_RATIO) % 1
  local holder = holder_phases.new(bid.id, taken.view, terms, core.now(), self.offset)
  local lease = new_lease(holder, entity_id, taken.state)
  holder.entity, holder.owner = entity, self
  holder.game = Game.new(lease, tables.merge(options), self.state_type, entity:name())
  holder.upkeep = Upkeep.new(holder, call:find_driver())
  self.holders[entity_id] = Holder.new(holder)
  self:note_bid(bid, false)
  holder.listener = bid.listener
  if bid.listener then
    bid.listener:add(holder)
  end
  holder:wake()

  local returned, invalid = pcall(self.state_type.validate, self.state_type, taken.state)
  if taken.view.state and (invalid or not returned) then
    holder.game:log("error", "it cannot be saved until it is mended: " .. tostring(invalid))
  end
  return lease
end

---@private
---@param entity_id string
---@return boolean
function HeldLeases:is_held_or_wanted(entity_id)
  local holder, bids = self.holders[entity_id], self.bids[entity_id]
  local bid = bids and self.acquiring:held_on(entity_id) and bids[#bids]
  local is_wanted = bid
    and bid.call
    and not (bid.call.cancel or {}).cancelled
    and not (bid.fiber or {}).cancelled
  return (holder and holder.phase == "holding" or is_wanted) and true or false
end

---@param entity_id string
---@param options tributary.AcquireOptions?
---@return tributary.Lease? lease, tributary.Failure? failure
function HeldLeases:acquire(entity_id, options)
  self:require_leases()
  local duration = self.terms.duration
  local call, given = Call.begin(options, OPTIONS, self:patience())
  local entity, failure = self.state_type:entity(entity_id)
  if not entity or self.is_closed then
    return nil, failure or stopped()
  elseif self:is_held_or_wanted(entity_id) then
    local text = "this process already holds, or is acquiring, " .. entity:name()
    return nil, failures.new("conflict", text, { reason = "leased" })
  end

  local bid = { id = core.random_id(), asks = "request", entity = entity, duration = duration }
  bid.call, bid.fiber = call, current.fiber
  self:note_bid(bid, true)
  -- A script waits for the withdrawal, which must not make it miss its timeout by much.
  local is_script = (call:find_driver() or {}).blocks
  local give_up = bind(
    self.abandon,
    self,
    bid,
    is_script and math.min(call.timeout / 2, duration + 1) or duration + 1
  )
  local returned, taken, refusal = pcall(Mutex.run, self.acquiring, entity_id, call, function()
    return self:take(call, bid, given)
  end, give_up)
  if returned and taken and not refusal and not self.is_closed then
    return self:hold(call, bid, taken, given)
  end
  give_up()
  if not returned then
    error(taken, 0)
  end
  return nil, self.is_closed and stopped() or refusal
end

---@param entity_id string
---@return tributary.Lease?
function HeldLeases:lease_of(entity_id)
  local holder = self.holders[entity_id]
  return holder and holder.phase == "holding" and holder.game.lease or nil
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
  self.holders[holder.entity.key.stream.entity_id] = nil
  if holder.listener then
    holder.listener:remove(holder)
  end
  if holder.ending == "aborted" or holder.is_rewound then -- its record may still name it
    local bid = { id = holder.id, asks = "request", entity = holder.entity, has_written = true }
    self:note_bid(bid, true)
    self:abandon(bid, holder.duration + 1)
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
  local jobs = {}
  self.is_closed = true
  for _, entity_id in ipairs(tables.sorted_keys(self.bids)) do
    for _, bid in ipairs(self.bids[entity_id]) do
      bid.refusal = stopped()
      jobs[#jobs + 1] = function()
        self:withdraw(call, bid) -- if that fails, a newcomer waits, and nothing is lost
      end
    end
  end
  for position, holder in ipairs(self:all()) do
    holder:tell({ name = "leave" })
    table.insert(jobs, position, bind(leaving.release_finally, holder, call))
  end
  return jobs
end

return HeldLeases
