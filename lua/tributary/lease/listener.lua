-- Reads a host's server record for its holders on one driver, and has each look that has a notice.
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local server_record = require("tributary.record.server_record")
local SingleFlight = require("tributary.driver.single_flight")
local tables = require("tributary.support.tables")

local now = core.now

---@class tributary.Listener: tributary.Timer
---@field id string
---@field heard_at number when the last read that the store answered was sent
---@field private process_id integer
---@field private entity tributary.Entity
---@field private driver tributary.Driver
---@field private holders table<string, tributary.Holder> by stream key
---@field private view tributary.View?
---@field private reads tributary.SingleFlight
---@field private interval number the shortest of its leases'
---@field private duration number and the longest
---@field private stamped_at number
---@field private wanted_until number by an acquire
---@field private sweep_at number? when it is to have every holder look
---@field private swept_at number
---@field private is_closed boolean?
local Listener = {}
Listener.__index = Listener

local STAMP_DURATIONS = 19
local ACKNOWLEDGEMENT_TRIES = 3
local SHORTEST_TIMEOUT = 3
local HOLDERS_IN_A_PIECE = 64

---@param store tributary.Store
---@param driver tributary.Driver
---@return tributary.Listener
function Listener.new(store, driver)
  local id = core.random_id():gsub("[+/]", "-")
  local self = setmetatable({
    id = id,
    process_id = core.process_id(),
    entity = server_record.entity(store, id),
    driver = driver,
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

---@private
---@param record tributary.ServerRecord?
function Listener:dispatch(record)
  for _, name in ipairs(tables.sorted_keys(record and record.notices or {})) do
    local holder, writes = self.holders[name], record and tonumber(record.notices[name])
    if holder and writes then
      holder:tell({ name = "notice", writes = writes, sent_at = self.heard_at })
      holder:wake()
    end
  end
  -- Without a record no notice could be left, and after a verdict others took without waiting.
  if (not record or record.overflowed or record.silent_for) and next(self.holders) then
    self.sweep_at = self.sweep_at or self.swept_at + self.duration / 3
  end
end

---@private
---@param call tributary.Call
---@return tributary.Failure?
function Listener:read_and_acknowledge(call)
  local sent_at, view, failure =
    now(),
    self.entity:read(call, { if_none_match = self.view and self.view.etag, to_replace = true })
  view = view == false and self.view or view
  if view and not view.etag then
    view, failure = self.entity:open(call, true)
  end
  if not view then
    return failure
  end
  local record, is_known = server_record.decode(view), view == self.view
  self.view = view
  if not is_known then
    self:dispatch(record)
  end
  if
    not record
    or next(record.notices)
    or record.overflowed
    or record.silent_for
    or now() - self.stamped_at >= STAMP_DURATIONS * self.duration
  then
    local acknowledgements = (record and record.acknowledgements or 0) + 1
    local empty = {
      stamp = os.time(),
      duration = self.duration,
      acknowledgements = acknowledgements,
      notices = {},
    }
    view, failure = self.entity:write(call, view, server_record.encode(view, empty))
    if view then
      self.view, self.stamped_at = view, now()
    end
  end
  if record and not record.silent_for or not failure then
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
function Listener:sweep(call)
  self.sweep_at, self.swept_at = nil, now()
  for position, name in ipairs(tables.sorted_keys(self.holders)) do
    local holder = self.holders[name]
    if holder then
      holder:tell({ name = "sweep" })
      holder:wake()
    end
    if position % HOLDERS_IN_A_PIECE == 0 then
      call:give_way()
    end
  end
end

---@package
function Listener:round()
  local driver, call =
    self.driver,
    Call.begin({ timeout = math.max(self.duration / 3, SHORTEST_TIMEOUT), upkeep = true })
  if driver.is_exiting and driver.is_exiting() then
    while next(self.holders) and not call:is_over() do -- they are being released
      call:sleep(math.min(self.interval, call:remaining()))
    end
    pcall(self.close, self, call:renew())
  elseif not driver.closed and not self.is_closed and not self:is_inherited() then
    driver:schedule(self, call.deadline + 1) -- in case the host kills this round
    pcall(self.listen, self, call, call.started)
    if self.sweep_at and now() >= self.sweep_at then
      driver:detach(bind(Listener.sweep, self, call), true)
    end
    local is_needed = not self.is_closed and (next(self.holders) or now() < self.wanted_until)
    driver:schedule(self, is_needed and math.max(call.started + self.interval, now()) or nil)
  end
end

---Sees that the record exists, and carries no verdict, before a lease names it.
---@param call tributary.Call
---@param interval number
---@param duration number
---@return tributary.Failure?
function Listener:prepare(call, interval, duration)
  self.interval, self.duration =
    math.min(self.interval, interval), math.max(self.duration, duration)
  self.wanted_until = math.max(self.wanted_until, math.min(call.deadline, now() + 3 * duration))
  local since = now() - duration / 3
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
  if self.view and not self:is_inherited() then
    self.entity:delete(call)
  end
end

return Listener
