-- Reads a host's server record for its holders on one driver, and has each look that has a notice.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local server_record = require("tributary.record.server_record")
local SingleFlight = require("tributary.driver.single_flight")
local Sweep = require("tributary.lease.sweep")
local tables = require("tributary.support.tables")

local now = core.now

---@class tributary.Listener: tributary.Timer
---@field id string
---@field heard_at number when the last read that the store answered was sent
---@field private process_id integer
---@field private entity tributary.Entity
---@field private driver tributary.Driver
---@field private logger tributary.Logger
---@field private holders table<string, tributary.Holder> by stream key
---@field private view tributary.View?
---@field private reads tributary.SingleFlight
---@field private interval number the shortest of its leases'
---@field duration number and the longest
---@field private stamped_at number
---@field private wanted_until number by an acquire
---@field private owes_sweep boolean?
---@field private sweep tributary.Sweep? the latest
---@field private swept_at number when that began
---@field private is_failing boolean?
---@field private is_closed boolean?
local Listener = {}
Listener.__index = Listener

local ACKNOWLEDGEMENT_TRIES = 3
local SHORTEST_TIMEOUT = 3

---@param store tributary.Store
---@param driver tributary.Driver
---@param logger tributary.Logger
---@return tributary.Listener
function Listener.new(store, driver, logger)
  local id = core.random_id():gsub("[+/]", "-")
  local self = setmetatable({
    id = id,
    process_id = core.process_id(),
    entity = server_record.entity(store, id),
    driver = driver,
    logger = logger,
    is_urgent = true,
    holders = {},
    reads = SingleFlight.new(),
    due = 0,
    interval = math.huge,
    duration = 0,
    heard_at = -math.huge,
    stamped_at = -math.huge,
    swept_at = -math.huge,
    wanted_until = 0,
  }, Listener)
  self.run = bind(Listener.round, self)
  return self
end

---Whether this is a forked child, whose parent's notices are not its own to acknowledge.
---@return boolean
function Listener:is_inherited()
  return self.process_id ~= core.process_id() and not next(self.holders)
end

---Whether it has no work, and never will.
---@return boolean
function Listener:is_retired()
  return self.driver.closed and not next(self.holders) or false
end

---@private
---@param notices table<string, integer>
---@param are_urgent boolean?
function Listener:dispatch(notices, are_urgent)
  for _, name in ipairs(tables.sorted_keys(notices)) do
    local holder, writes = self.holders[name], tonumber(notices[name])
    if holder and writes then
      holder:tell({ name = "notice", writes = writes, sent_at = self.heard_at })
      if are_urgent then
        holder.upkeep:make_urgent()
      end
      holder:wake()
    end
  end
end

---@private
---@param call tributary.Call
---@param view tributary.View
---@param record tributary.ServerRecord?
---@return tributary.Failure?
function Listener:acknowledge(call, view, record)
  local empty = server_record.emptied(record, os.time(), self.duration)
  local written, failure = self.entity:write(call, view, server_record.encode(view, empty))
  if written then
    self.view, self.stamped_at = written, now()
  end
  return failure
end

---@private
---@param call tributary.Call
---@return tributary.Failure?
function Listener:read_and_acknowledge(call)
  local sent_at, etag = now(), self.view and self.view.etag
  local view, failure = self.entity:read(call, { if_none_match = etag, to_replace = true })
  view = view == false and self.view or view
  if view and not view.etag and not self.is_closed then
    view, failure = self.entity:open(call, true)
  end
  if not view or self.is_closed then
    return failure
  end
  local record, is_known = server_record.decode(view), view == self.view
  self.view = view
  if record and not is_known then
    self:dispatch(record.urgent, true)
    self:dispatch(record.notices)
  end
  if not is_known and server_record.may_lack_notices(record) and next(self.holders) then
    self.owes_sweep = true
  end
  local owes_stamp = now() - self.stamped_at >= agenda.STAMP_DURATIONS * self.duration
  if owes_stamp or server_record.needs_acknowledgement(record) then
    failure = self:acknowledge(call, view, record)
  end
  if not failure or server_record.protects_leases(record) then
    self.heard_at = math.max(self.heard_at, sent_at)
  end
  return failure
end

---@private
---@param call tributary.Call
---@param since number a read that was sent after this will do
---@return tributary.Failure?
function Listener:listen(call, since)
  return self.reads:run(self, call, function()
    return self.heard_at < since and not self.is_closed
  end, function()
    return select(
      2,
      etag_retry.run(call, ACKNOWLEDGEMENT_TRIES, function()
        return etag_retry.written(true, self:read_and_acknowledge(call))
      end)
    )
  end)
end

---@private
---@param call tributary.Call
function Listener:listen_and_warn(call)
  local returned, failure = pcall(self.listen, self, call, call.started)
  failure = not returned and failures.adopt("invalid_operation", failure) or failure
  local is_failing = self.heard_at < call.started
  if failure and is_failing and not self.is_failing and not call:is_cancelled() then
    self.logger:warn("the server record was not read, and will be again: " .. failure.message)
  end
  self.is_failing = is_failing
end

---Sweeps follow each other no faster than holders without `notify` check.
---@private
function Listener:sweep_if_owed()
  local is_sweeping = self.sweep and not self.sweep:is_done()
  if self.owes_sweep and not is_sweeping and now() >= self.swept_at + agenda.period(self) then
    self.owes_sweep, self.swept_at = false, now()
    self.sweep = Sweep.start(self.driver, self.holders)
  end
end

---@package
function Listener:round()
  local driver, call =
    self.driver,
    Call.begin({ timeout = math.max(agenda.period(self), SHORTEST_TIMEOUT), upkeep = true })
  if driver.is_exiting and driver.is_exiting() then
    while next(self.holders) and not call:is_over() do -- they are being released
      call:sleep(math.min(self.interval, call:remaining()))
    end
    pcall(self.close, self, call:renew())
  elseif not driver.closed and not self.is_closed and not self:is_inherited() then
    driver:schedule(self, call.deadline + 1) -- in case the host kills this round
    self:listen_and_warn(call)
    self:sweep_if_owed()
    local is_needed = not self.is_closed and (next(self.holders) or now() < self.wanted_until)
    driver:schedule(self, is_needed and math.max(call.started + self.interval, now()) or nil)
  end
end

---Makes sure, before a lease names it, that the record exists and no newcomer has marked it as silent.
---@param call tributary.Call
---@param interval number
---@param duration number
---@return tributary.Failure?
function Listener:prepare(call, interval, duration)
  self.interval, self.duration =
    math.min(self.interval, interval), math.max(self.duration, duration)
  self.wanted_until = math.max(self.wanted_until, math.min(call.deadline, now() + 3 * duration))
  local since = now() - agenda.period({ duration = duration })
  local failure = self:listen(call, since)
  self:keep_running()
  return self.heard_at < since and failures.not_applied(failure) or nil
end

---@private
function Listener:keep_running()
  if not self.slot and not self.is_closed then
    self.driver:schedule(self, now() + self.interval)
  end
end

---@param holder tributary.Holder
function Listener:add(holder)
  self.holders[holder.entity:name()] = holder
  self:keep_running()
end

---@param holder tributary.Holder
function Listener:remove(holder)
  self.holders[holder.entity:name()] = nil
end

---Removes the server record. If that fails, `tributary prune` does it later.
---@param call tributary.Call
function Listener:close(call)
  self.is_closed = true
  self.driver:schedule(self, nil)
  self.reads:run(self, call, function() -- after a write that is under way
    return self.view and not self:is_inherited()
  end, function()
    return select(2, self.entity:delete(call))
  end)
end

return Listener
