-- One try at preparing and committing a transaction: what it leaves in each record. After a fence the next
-- has a new id, and the new epoch.
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local entries = require("tributary.record.entries")
local mailbox = require("tributary.record.mailbox")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")
local writes = require("tributary.lease.writes")

---@class tributary.Outgoing
---@field recipient tributary.Entity
---@field leases tributary.HeldLeases of the recipient's type
---@field message tributary.Message

---The messages for one recipient that is no participant.
---@class tributary.Parcel
---@field recipient tributary.Entity
---@field messages tributary.Message[]
---@field view tributary.View? as it was written
---@field is_posted boolean? all of them are stored

---@class tributary.Attempt
---@field entry tributary.Pending
---@field parcels tributary.Parcel[]
---@field private holders tributary.Holder[]
---@field private mail table<tributary.Holder, tributary.Message[]> for participants, who store their own
---@field private others string[] for the mark
---@field private forwarded table<tributary.Holder|tributary.Parcel, true> rolled forward in the store, and not through a holder
local Attempt = {}
Attempt.__index = Attempt

---aaec529 rolls one entry forward for each name in a mark, so a record is named once for each of its entries.
---@param holders tributary.Holder[] the first commits
---@param outgoing tributary.Outgoing[]
---@return tributary.Attempt
function Attempt.new(holders, outgoing)
  local first = holders[1].entity:name()
  local entry = { id = core.random_id(), first = first, epoch = holders[1].view.header.epoch }
  local parcels, mail, others, lists = {}, {}, {}, {}
  for _, holder in ipairs(holders) do
    local name = holder.entity:name()
    mail[holder] = {}
    lists[name] = mail[holder]
    if name ~= first then
      table.insert(others, name)
    end
  end
  for _, one in ipairs(outgoing) do
    local name, message = one.recipient:name(), tables.merge(one.message, { id = core.random_id() })
    if name ~= first then -- the first's go into the commit itself
      message.pending = entry
      table.insert(others, name)
    end
    if not lists[name] then
      lists[name] = {}
      parcels[#parcels + 1] = { recipient = one.recipient, messages = lists[name] }
    end
    table.insert(lists[name], message)
  end
  return setmetatable({
    entry = entry,
    parcels = parcels,
    holders = holders,
    mail = mail,
    others = others,
    forwarded = {},
  }, Attempt)
end

---@param call tributary.Call
---@param parcel tributary.Parcel
---@return tributary.Failure?
function Attempt.post(call, parcel)
  if parcel.is_posted then
    return nil
  end
  local posted, failure = mailbox.post(call, parcel.recipient, parcel.messages)
  parcel.view = posted and posted.view or parcel.view
  failure = failure or select(2, next(posted and posted.refusals or {}))
  parcel.is_posted = not failure
  return failure
end

---@param holder tributary.Holder not the first
---@param base tributary.View
---@param capture tributary.Capture
---@return tributary.View? draft nil if it is prepared already
---@return tributary.Failure? failure
function Attempt:prepare_draft(holder, base, capture)
  if entries.pending_id(base) ~= self.entry.id then
    local draft = drafts.prepared(base, capture, self.entry)
    return mailbox.include(holder.entity, draft, self.mail[holder])
  end
end

---@param base tributary.View the first's
---@param capture tributary.Capture
---@return tributary.View? draft, tributary.Failure? failure
function Attempt:commit_draft(base, capture)
  local first, marks = self.holders[1], tables.merge(base.header.marks)
  marks[#marks + 1] = self.others[1] and { id = self.entry.id, others = self.others }
  local draft = drafts.saved(base, capture, { marks = marks })
  return mailbox.include(first.entity, draft, self.mail[first])
end

---Tells the others what became of it. The next write of each then rolls its entries forward, or back.
---@param committed boolean
function Attempt:note_verdict(committed)
  for position = 2, #self.holders do
    self.holders[position]:note_verdict(self.entry.id, committed)
  end
end

---@private
---@param holder tributary.Holder
---@return boolean
function Attempt:is_settled_in(holder)
  return self.forwarded[holder] or not entries.has_pending(holder.view, self.entry.id)
end

---@return boolean
function Attempt:is_rolled_forward()
  for position = 2, #self.holders do
    if not self:is_settled_in(self.holders[position]) then
      return false
    end
  end
  for _, parcel in ipairs(self.parcels) do
    if not self.forwarded[parcel] then
      return false
    end
  end
  return true
end

---@param call tributary.Call
---@return tributary.Failure?
function Attempt:roll_forward(call)
  local failure
  local function forward(other, entity)
    local problem = recovery.roll_forward(call, entity, self.entry.id, other.view)
    if not problem then
      self.forwarded[other] = true
    end
    failure = failure or problem
  end
  for _, parcel in ipairs(self.parcels) do
    if not self.forwarded[parcel] then
      forward(parcel, parcel.recipient)
    end
  end
  for position = 2, #self.holders do
    local holder = self.holders[position]
    if not failure and not self:is_settled_in(holder) and holder.phase ~= "ended" then
      failure = writes.write(holder, call, function(base)
        return not self:is_settled_in(holder) and tables.merge(base) or nil
      end)
      failure = holder.phase ~= "ended" and failure or nil
      holder:wake()
    end
    if holder.phase == "ended" and not self:is_settled_in(holder) then
      forward(holder, holder.entity)
    end
  end
  return failure
end

---After an abort, so that its messages do not fill the mailbox of someone who is away.
---@param call tributary.Call
function Attempt:roll_parcels_back(call)
  for _, parcel in ipairs(self.parcels) do
    if parcel.view and entries.has_pending(parcel.view, self.entry.id) then
      recovery.roll_back(call, parcel.recipient, self.entry.id, parcel.view)
    end
  end
end

return Attempt
