-- What a holder does: save, take in its mail, and let go.
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local mail = require("tributary.lease.mail")
local rules = require("tributary.lease.rules")
local settling = require("tributary.lease.settling")
local tables = require("tributary.support.tables")
local transactions = require("tributary.lease.transactions")

local now = core.now

local duties = {}

local LETTERS_IN_A_PIECE = 4
local TIDYING_SECONDS = 2
local UNSTORABLE = { argument = true, too_large = true }

---Writes what `fn` makes of the unsaved state, once no transaction is in the way: a state with half
---of one in it must not be stored.
---@param call tributary.Call
---@param holder tributary.Holder
---@param fn fun(base: tributary.View): tributary.View?, function?
---@return tributary.Failure?
local function commit_alone(call, holder, fn)
  local failure, is_blocked
  repeat
    failure, is_blocked = transactions.drain(call, holder), false
    failure = failure
      or select(
        3,
        holder:commit(call, function(base)
          is_blocked = holder.queue[1] ~= nil
          if not is_blocked then
            return fn(base)
          end
        end)
      )
  until failure or not is_blocked
  return failure
end

---@param holder tributary.Holder
---@param claim tributary.Claim
---@return tributary.Claim
local function stamped(holder, claim)
  local changes = { stamp = os.time(), doubt = false }
  if claim.request == holder.plan.lapsed then
    changes.request, changes.asked_at = false, false
  end
  return headers.with(claim, changes)
end

---@param holder tributary.Holder
local function note_stamp(holder)
  holder.plan.stamped_at, holder.plan.lapsed = now(), nil
end

---@param holder tributary.Holder
---@param unsaved tributary.Unsaved
local function note_save(holder, unsaved)
  holder:saved(unsaved)
  note_stamp(holder)
end

---@param call tributary.Call
---@param holder tributary.Holder
---@param unsaved tributary.Unsaved?
local function back_up(call, holder, unsaved)
  if unsaved and unsaved.is_stored and unsaved.state then
    holder.holdings.backups:keep(call, holder.entity, unsaved.state)
  end
end

---Saves the state, unless that is what is stored.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
function duties.save(call, holder)
  local unsaved, _, refusal
  local failure = commit_alone(call, holder, function(base)
    unsaved, _, refusal = holder:capture()
    if not unsaved or not holder:differs(base, unsaved) then
      return base ~= holder.view and base or nil
    end
    return holder:with_unsaved(base, unsaved, { lease = stamped(holder, base.header.lease) }),
      bind(note_save, holder, unsaved)
  end)
  if not holder.ended then
    back_up(call, holder, unsaved)
  end
  if failure and holder:is_in_doubt() then
    return (select(3, failures.unknown(failure)))
  end
  return failure or refusal
end

---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
local function stamp(call, holder)
  return select(
    3,
    holder:commit(call, function(base)
      local header = headers.with(base.header, { lease = stamped(holder, base.header.lease) })
      return headers.with(base, { header = header }), bind(note_stamp, holder)
    end)
  )
end

---@param holder tributary.Holder
---@param unsaved tributary.Unsaved
---@param lost tributary.Failure? why it has no state
local function note_release(holder, unsaved, lost)
  holder.unsaved_because = lost
  holder:saved(unsaved)
  if lost then
    holder.state_type.logger:error(holder.entity:name() .. ": " .. lost.message)
  end
  holder:finish(holder.leaving --[[@as tributary.Ending]], lost)
end

---@param call tributary.Call
---@param holder tributary.Holder
---@param unstorable tributary.Failure? why the state is to be left out
---@return tributary.Failure?
local function let_go(call, holder, unstorable)
  local unsaved
  local failure = commit_alone(call, holder, function(base)
    unsaved = nil
    if not unstorable then
      local returned, captured, _, refusal = pcall(holder.capture, holder)
      unsaved = returned and captured or nil
      unstorable = not unsaved and select(3, failures.adopt("argument", captured, refusal)) or nil
    end
    local lost = unstorable
      and select(
        3,
        failures.new(
          "argument",
          "the lease was let go, and the last saved state stands: " .. failures.text(unstorable),
          { reason = "unsaved" }
        )
      )
    unsaved = unsaved or { operations = {}, consumed = {} }
    return holder:with_unsaved(base, unsaved, { lease = false, epoch = false }),
      bind(note_release, holder, unsaved, lost)
  end)
  back_up(call, holder, unsaved)
  if failure and UNSTORABLE[failure.code] and not unstorable and not holder.ended then
    return let_go(call, holder, failure)
  end
  return failure
end

---Saves once more, and lets go. After a failure the holder is still leaving, and can be asked again.
---@param call tributary.Call
---@param holder tributary.Holder
---@param reason "released"|"handed_over"
---@return tributary.Failure?
function duties.release(call, holder, reason)
  local failure
  if not holder.ended then
    holder.leaving = holder.leaving or reason
    failure = transactions.drain(call, holder)
  end
  if not holder.ended and not failure then
    local briefly = call:within(math.min(call:remaining() / 2, TIDYING_SECONDS))
    transactions.tidy(briefly, holder) -- else the next to acquire it does
    failure = let_go(call, holder)
  end
  if holder.ended and holder.ended == holder.leaving and not holder.gave_up then
    return holder.unsaved_because
  end
  failure = holder.ended and select(3, holder:refusal()) or failure
  return holder:is_in_doubt() and select(3, failures.unknown(failure)) or failure
end

---For a host that is stopping: the holder ends here, whatever the store says.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
function duties.release_finally(call, holder)
  local had_ended, failure = holder.ended, duties.release(call, holder, "released")
  holder.gave_up = not holder.ended
  holder:finish("released")
  return not had_ended and failure or nil
end

---A pending letter is rolled forward as soon as its mark is seen. Its sender is fenced only after a
---duration, since it is probably alive and about to commit.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
local function settle_letters(call, holder)
  for _, letter in ipairs(mail.pending(holder.view.header)) do
    local since, id = holder.letters[letter.id] or now(), letter.pending.id
    local may_fence = now() - since >= holder.plan.duration
    holder.letters[letter.id] = since
    local committed, _, failure = settling.decide(call, holder.entity, letter.pending, may_fence)
    if not failure and (committed or may_fence) then
      holder.letters[letter.id] = nil
      failure = select(
        3,
        holder:commit(call, function(base)
          return settling.resolve(base, id, committed --[[@as boolean]])
        end)
      )
    end
    if failure then
      return failure
    end
  end
end

---@param holder tributary.Holder
---@return tributary.Letter?
local function next_letter(holder)
  local consumed = tables.set_of(holder.consumed)
  for _, letter in ipairs(holder:base().header.mail or {}) do
    if not letter.pending and not consumed[letter.id] and holder.letters[letter.id] ~= true then
      return letter
    end
  end
end

---@param call tributary.Call
---@param holder tributary.Holder
local function deliver(call, holder)
  local on_message = holder.options.on_message
  if not on_message then
    return
  end
  for count = 1, math.huge do
    local letter = not holder.ended and not holder.leaving and next_letter(holder)
    if not letter then
      break
    end
    local returned, taken, message =
      holder:try(on_message, holder.lease, (core.json.decode(letter.body)))
    holder.letters[letter.id] = not (returned and taken) or nil
    if returned and taken then
      table.insert(holder.consumed, letter.id)
    elseif taken ~= false then
      holder.state_type.logger:error(
        ("a message to %s waits for the next acquire, since on_message failed: %s"):format(
          holder.entity:name(),
          tostring(returned and message or taken)
        )
      )
    end
    if count % LETTERS_IN_A_PIECE == 0 and holder.appointment then
      call:sleep(0)
    end
  end
end

---@param holder tributary.Holder
local function chore(holder)
  return not holder.ended and rules.chore(holder.plan, holder.view.header.lease, now())
end

---Does what the holder's latest view asks of it.
---@param call tributary.Call
---@param holder tributary.Holder
---@param must_save boolean?
---@return tributary.Failure?
local function respond(call, holder, must_save)
  local unsettled, failure
  if chore(holder) ~= "hand_over" then
    if holder.view.header.mail then
      unsettled = settle_letters(call, holder)
      deliver(call, holder)
    end
    failure = (must_save or holder.consumed[1] or holder.operations[1])
        and duties.save(call, holder)
      or nil
  end
  if chore(holder) == "hand_over" then
    return duties.release(call, holder, "handed_over")
  end
  return chore(holder) == "stamp" and stamp(call, holder) or failure or unsettled
end

---Reads the record if that is due, and stores what has been settled.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
local function catch_up(call, holder)
  local look = rules.take_check(holder.plan, now()) or holder.has_failed or holder.has_news
  holder.has_news = false
  local failure = look and not holder.doubt and holder:refresh(call) or nil
  if not failure and (holder.doubt or (look and holder:base() ~= holder.view)) then
    failure = select(3, holder:flush(call, look and holder.doubt ~= nil))
  end
  return failure
end

---A round of a keeper's.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
function duties.tend(call, holder)
  if holder.leaving then
    return duties.release(call, holder, holder.leaving --[[@as "released"]])
  end
  local plan = holder.plan
  local failure, untidy = transactions.drain(call, holder), nil
  if not failure then
    untidy = transactions.tidy(call, holder)
    failure = catch_up(call, holder)
  end
  if holder.ended then
    return nil
  end
  local must_save = now() >= plan.save_at
  failure = failure or respond(call, holder, must_save)
  if must_save and (not failure or UNSTORABLE[failure.code]) then
    rules.saved(plan, now())
  end
  return failure or untidy
end

---In a script nothing else looks after the lease, so a save also does a keeper's round.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
function duties.save_unattended(call, holder)
  local before = holder.view
  local failure = duties.save(call, holder)
  if failure then
    return failure
  end
  transactions.tidy(call, holder)
  if holder.view == before then
    failure = select(3, holder:flush(call, true))
  end
  if not failure then
    respond(call, holder) -- the state is saved, and the rest can wait for the next save
  end
  return failure
end

return duties
