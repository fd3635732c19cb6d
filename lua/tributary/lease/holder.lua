-- One held entity: what is stored, what is not yet, and the writes between the two. Each write says
-- all that is unsaved, so it can be made again on whatever the header has become.
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local Line = require("tributary.driver.line")
local mail = require("tributary.lease.mail")
local rules = require("tributary.lease.rules")
local settling = require("tributary.lease.settling")
local tables = require("tributary.support.tables")
local undoer = require("tributary.lease.undo")

local now = core.now

---A state, and what goes into the header with it.
---@class tributary.Unsaved
---@field state tributary.Part?
---@field operations string[]
---@field consumed string[] ids of letters
---@field is_stored boolean?

---@alias tributary.Ending "released"|"handed_over"|"taken"|"deleted"|"aborted"

---@class tributary.Holder
---@field id string
---@field state_type tributary.StateType
---@field entity tributary.Entity
---@field holdings tributary.Holdings
---@field lease tributary.Lease
---@field options tributary.AcquireOptions
---@field view tributary.View the latest that it knows
---@field plan tributary.Plan
---@field operations string[] not yet stored
---@field consumed string[] not yet stored
---@field queue tributary.Transaction[] not yet committed
---@field marked table<string, tributary.Transaction> committed with this as the first, by id
---@field committed string? the id of a transaction whose pending state here is to roll forward
---@field doubt tributary.Write? the write that is under way, or got no verdict
---@field uncertain boolean? whether its last write was applied can no longer be told
---@field leaving tributary.Ending? it is letting go
---@field ended tributary.Ending?
---@field is_changing boolean? a user's function is at work on the state
---@field letters table<string, number|true> when each pending one was first seen; true if put off
---@field appointment tributary.Appointment? with a keeper
---@field has_failed boolean? its keeper's last round did
---@field has_news boolean? this process has written to its record
---@field unsaved_because tributary.Failure? it let go without its last state
---@field gave_up boolean? its host stopped before it could let go
local Holder = {}
Holder.__index = Holder

local ENDINGS = {
  released = "it was released",
  handed_over = "it was handed over to another process",
  taken = "another process took the entity",
  deleted = "the entity was deleted",
  aborted = "a transaction that it was in could not be completed",
}

---@param fields table id, state_type, entity, holdings, options, view and plan
---@return tributary.Holder
function Holder.new(fields)
  fields.operations, fields.consumed, fields.queue, fields.marked, fields.letters =
    {}, {}, {}, {}, {}
  return setmetatable(fields, Holder)
end

---The failure of a call on a lease that has ended, or is ending.
---@return nil, string message, tributary.Failure failure
function Holder:refusal()
  local reason = self.ended or self.leaving
  return failures.new(
    "conflict",
    ("the lease on %s has ended: %s"):format(self.entity:name(), ENDINGS[reason]),
    { reason = reason }
  )
end

---A save from inside `once` or `on_message` would store a change without its id.
function Holder:require_idle()
  if self.is_changing then
    failures.raise(
      "invalid_operation",
      "a lease cannot be saved from inside its own once or on_message"
    )
  end
end

---@return boolean
function Holder:is_in_doubt()
  return self.uncertain or (self.doubt ~= nil and self.doubt.unanswered > 0)
end

---@param reason tributary.Ending
---@param failure? tributary.Failure why the last state was not saved
function Holder:finish(reason, failure)
  if self.ended then
    return
  end
  self.ended = reason
  self.holdings:forget(self)
  local on_lost = self.options.on_lost
  if on_lost and reason ~= "released" then
    Call.detach(function()
      local returned, problem = pcall(on_lost, self.lease, reason, failure)
      if not returned then
        self.state_type.logger:error("on_lost failed: " .. tostring(problem))
      end
    end)
  end
end

---@param view tributary.View
---@param sent_at number
function Holder:adopt(view, sent_at)
  local standing = rules.standing(view.header, self.view.header, self.id)
  if standing == "held" then
    self.view = view
    rules.heard(self.plan, view.header.lease, sent_at, os.time())
  elseif standing ~= "stale" then
    self:finish(standing --[[@as tributary.Ending]])
  end
end

---It needs no turn in the holder's line. What it finds may then be a write of its own, whose answer
---has the last word.
---@param call tributary.Call
---@return tributary.Failure?
function Holder:refresh(call)
  local sent_at, known = now(), self.view
  local view, _, failure = self.entity:read(call, { if_none_match = known.etag })
  if not failure and not self.doubt then
    self:adopt(view or known, sent_at)
  end
  return failure
end

---Sends the write that is in doubt.
---@private
---@param call tributary.Call
---@return true? landed, string? message, tributary.Failure? failure
function Holder:push(call)
  local write = self.doubt --[[@as tributary.Write]]
  local sent_at = now()
  local view, _, failure = self.entity:send(call, write)
  if write.unanswered == 0 and self.doubt == write then
    self.doubt = nil
  end
  if view then
    self.uncertain = false
    if write.on_landed then
      write.on_landed()
    end
    self:adopt(view, sent_at)
    self:adopt(view.later or view, sent_at)
    return true
  end
  ---@cast failure -nil
  local is_overtaken = failure.reason == "overtaken"
  self.uncertain = self.uncertain or is_overtaken
  if is_overtaken or etag_retry.lost_race(failure) then
    local unread = self:refresh(call)
    return failures.pass(
      unread or select(3, failures.new("precondition_failed", "the header has changed"))
    )
  end
  return failures.pass(failure)
end

---The view, with what this process knows to have been settled.
---@return tributary.View
function Holder:base()
  local view = self.committed and settling.resolve(self.view, self.committed, true) or self.view
  for _, mark in ipairs(view.header.marks or {}) do
    local transaction = self.marked[mark.id]
    view = transaction and transaction:is_settled() and settling.unmark(view, mark.id) or view
  end
  return view
end

---Writes what `fn` makes of the base, after finding out what became of any earlier write.
---@param call tributary.Call
---@param fn fun(base: tributary.View): tributary.View?, function? the view; and from `bind`, what to call once it is stored
---@param look? boolean read first
---@return true? done, string? message, tributary.Failure? failure
function Holder:commit(call, fn, look)
  local function attempt()
    local failure = self.doubt and not self.ended and select(3, self:push(call))
    if look and not self.ended and not failure then
      failure, look = self:refresh(call), false
    end
    if failure and not etag_retry.lost_race(failure) then
      return failures.pass(failure)
    elseif self.ended then
      return self:refusal()
    end
    local view, on_landed = fn(self:base())
    if not view then
      return true
    end
    self.doubt = self.entity:prepare(self.view, view)
    self.doubt.on_landed = on_landed
    return etag_retry.written(self:push(call))
  end
  return Line.of(self.state_type.lines, self, call):run(call, function()
    return etag_retry.run(call, math.huge, attempt)
  end)
end

---Stores what has been settled, if anything has.
---@param call tributary.Call
---@param look? boolean read first
---@return true? done, string? message, tributary.Failure? failure
function Holder:flush(call, look)
  return self:commit(call, function(base)
    return base ~= self.view and base or nil
  end, look)
end

---@return tributary.Unsaved? unsaved, string? message, tributary.Failure? failure
function Holder:capture()
  local state, _, failure = self.lease.state, nil, nil
  if state ~= nil then
    state, _, failure = self.state_type:encode(state)
  elseif self:base().state then
    failure =
      select(3, failures.new("argument", "lease.state is nil: to remove an entity, delete it"))
  end
  if failure then
    return failures.pass(failure)
  end
  return {
    state = state,
    operations = tables.merge(self.operations),
    consumed = tables.merge(self.consumed),
  }
end

---@param base tributary.View
---@param unsaved tributary.Unsaved
---@return boolean
function Holder:differs(base, unsaved)
  return unsaved.operations[1] ~= nil
    or unsaved.consumed[1] ~= nil
    or (
      unsaved.state ~= nil
      and (
        unsaved.state.bytes ~= (base.state or {}).bytes
        or (base.header.schema or 1) ~= self.state_type.schema
      )
    )
end

---@param base tributary.View
---@param unsaved tributary.Unsaved
---@return string[] operations all that the header is to remember
function Holder:operations_after(base, unsaved)
  return headers.remember(
    base.header.operations,
    unsaved.operations,
    self.state_type.operation_ids --[[@as integer]]
  )
end

---@param base tributary.View
---@param unsaved tributary.Unsaved
---@param changes table more for the header
---@return tributary.View
function Holder:with_unsaved(base, unsaved, changes)
  local all = tables.merge(
    mail.consume(base.header, unsaved.consumed, self.state_type.operation_ids),
    changes
  )
  all.schema, all.operations =
    unsaved.state and self.state_type.schema, self:operations_after(base, unsaved)
  return { header = headers.with(base.header, all), state = unsaved.state or base.state }
end

---@param unsaved tributary.Unsaved what is now stored
function Holder:saved(unsaved)
  unsaved.is_stored = true
  self.operations = tables.without(self.operations, unsaved.operations)
  self.consumed = tables.without(self.consumed, unsaved.consumed)
end

---@param id string
---@return boolean
function Holder:remembers(id)
  return (tables.find(self.operations, id) or tables.find(self:base().header.operations, id)) ~= nil
end

---Lets a user's function change the state. It is undone unless the function agrees, and leaves a
---state that can be stored.
---@param fn function
---@param ... any
---@return boolean returned as pcall's
---@return any ... true; or what it declined or failed with, or raised
function Holder:try(fn, ...)
  local lease, state = self.lease, self.lease.state
  local undo = undoer(state)
  self.is_changing = true
  local outcome = tables.pack(pcall(core.without_yield, function(...)
    local value, message, failure = fn(...)
    if value == false or (value == nil and message ~= nil) then
      return etag_retry.decision(value, message, failure)
    end
    local _, _, refusal = self:capture()
    if refusal then
      return failures.pass(refusal)
    end
    return true
  end, ...))
  self.is_changing = false
  if outcome[2] ~= true or not outcome[1] then
    undo()
    lease.state = state
  end
  return tables.spread(outcome)
end

return Holder
