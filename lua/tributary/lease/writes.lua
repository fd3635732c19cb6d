-- A holder's reads and writes of its own record. What the store answers, the holder is told.
local agenda = require("tributary.lease.agenda")
local Backoff = require("tributary.driver.backoff")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

local now = core.now

---@class tributary.HolderDraft: tributary.View
---@field on_landed function? from `bind`

---@class tributary.HolderWrite: tributary.Write
---@field on_landed function?
---@field has_landed boolean?

---@alias tributary.Drafter fun(base: tributary.View): tributary.HolderDraft|tributary.View|nil, tributary.Failure? nil to write nothing

local writes = {}

---It does not wait for the holder's writes, so it may show one that has no answer yet, or be older
---than one that has landed meanwhile. Such a read is ignored.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
function writes.read(holder, call)
  local known, sent_at = holder.view, now()
  local view, failure = holder.entity:read(call, { if_none_match = known.etag })
  if failure and failure.code ~= "corrupt" then
    return failure
  end
  view = failure and {} or view or known -- a damaged record is not the one that it held
  local is_newer = view.header and view.header.writes > holder.view.header.writes
  if not holder.open_write and (holder.view == known or is_newer) then
    holder:tell({ name = "seen", view = view, sent_at = sent_at, wall = os.time() })
  end
end

---One slow request would be all the silence that a brief hold may have, so it is soon sent again.
---@param holder tributary.Holder
---@param call tributary.Call
---@param write tributary.Write
---@return tributary.View? view, tributary.Failure? failure
local function transmit(holder, call, write)
  if holder.resend_after then
    local view, failure = holder.entity:send(call:within(holder.resend_after), write)
    if
      not failure
      or not failures.is_transient(failure)
      or failure.reason == "overtaken"
      or call:is_over()
    then
      return view, failure
    end
  end
  return holder.entity:send(call, write)
end

---Sends the unanswered write. If another writer came first, it reads what that has made.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
local function send(holder, call)
  local write = holder.open_write --[[@as tributary.HolderWrite]]
  local sent_at = now()
  local view, failure = transmit(holder, call, write)
  if holder.open_write ~= write then
    return nil -- a caller on another driver has had the answer
  elseif view then
    write.has_landed = true
    if write.on_landed then
      write.on_landed()
    end
    holder:tell({ name = "landed", view = view, sent_at = sent_at, wall = os.time() })
    holder:forget_settled()
    if view.later then
      holder:tell({ name = "seen", view = view.later, sent_at = sent_at, wall = os.time() })
    end
    return nil
  end
  ---@cast failure -nil
  local name = failure.reason == "overtaken" and "overtaken"
    or etag_retry.lost_race(failure) and "outraced"
  if name or write.unanswered == 0 then
    holder:tell({ name = name or "rejected", view = write.view })
  end
  if name then
    return writes.read(holder, call)
  end
  return failure
end

---@param holder tributary.Holder
---@param call tributary.Call
---@param drafter tributary.Drafter
---@return boolean? is_done, tributary.Failure? failure
local function attempt(holder, call, drafter)
  if holder.phase == "ended" then
    return nil, endings.refusal(holder)
  elseif holder.open_write then
    return false, send(holder, call)
  end
  local draft, failure = drafter(drafts.base(holder))
  local write
  if draft then
    write, failure = holder.entity:prepare(holder.view, drafts.stamped(holder, draft, os.time()))
  end
  if not draft or not write then
    return true, failure
  end
  ---@cast write tributary.HolderWrite
  write.on_landed = draft.on_landed
  holder:tell({ name = "sending", write = write })
  failure = holder.open_write and send(holder, call) or nil
  return write.has_landed, failure
end

---Writes what `drafter` makes of the record, after finding out what became of any earlier write.
---After a lost race it tries again at once, since any pause would let the next message come first.
---It only pauses while reads show nothing new.
---@param holder tributary.Holder
---@param call tributary.Call
---@param drafter tributary.Drafter
---@return tributary.Failure?
function writes.write(holder, call, drafter)
  -- The holder's upkeep waits for this write, so it must not wait behind the game's calls.
  call = call.upkeep and call or call:as_upkeep()
  local _, failure = holder.owner.writing:run(holder, call, function()
    local pause = agenda.pause(holder, now())
    if pause > 0 and pause < call:remaining() / 2 and call:find_driver() then
      call:sleep(pause)
    end
    for _ in Backoff.WRITES:attempts(call) do
      repeat
        local known = holder.view
        local is_done, failure = attempt(holder, call, drafter)
        if is_done or failure then
          return nil, failure
        end
      until holder.view == known and holder.phase ~= "ended" or call:is_over()
    end
    return nil, call:ending("while other writers kept coming first")
  end)
  return failure
end

---Reads the record, and writes it as it is if someone is waiting for a sign of life.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
function writes.show_life(holder, call)
  return writes.read(holder, call)
    or writes.write(holder, call, function(base)
      return agenda.owes_write(holder, now()) and tables.merge(base) or nil
    end)
end

return writes
