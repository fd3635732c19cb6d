-- The ways in which a caller has a holder save once more, and let go.
local Backoff = require("tributary.driver.backoff")
local bind = require("tributary.support.bind")
local endings = require("tributary.lease.endings")
local failures = require("tributary.support.failure")

local leaving = {}

local ON_ITS_OWN_TERMS = { released = true, handed_over = true }

---@param holder tributary.Holder
---@param failure tributary.Failure?
---@return tributary.Failure?
local function outcome(holder, failure)
  if holder.phase ~= "ended" then
    return failure and holder:may_have_written() and failures.unknown(failure) or failure
  elseif ON_ITS_OWN_TERMS[holder.ending] then
    return holder.loss
  end
  local refusal = endings.refusal(holder)
  return holder:may_have_written() and failures.unknown(refusal) or refusal
end

---The caller of a release was killed, or the provider raised, so only `on_lost` can tell of a loss.
---@param holder tributary.Holder
local function lose_caller(holder)
  holder:set_awaited(false)
  if holder.ending == "released" then
    holder:report_ending()
  end
end

---@param holder tributary.Holder
---@param call tributary.Call
---@return nil, tributary.Failure? failure
local function await_release(holder, call)
  holder:set_awaited(true)
  local returned, failure = pcall(holder.drive, holder, call, "release")
  if not returned then
    lose_caller(holder)
    error(failure, 0)
  end
  holder:set_awaited(false)
  return nil, failure
end

---After a failure the holder is still leaving, and its upkeep goes on trying.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
function leaving.release(holder, call)
  if holder.phase == "holding" then
    holder.entity:require_driver(call)
  end
  holder:tell({ name = "leave" })
  local _, failure = holder.owner.releasing:run(
    holder,
    call,
    bind(await_release, holder, call),
    bind(lose_caller, holder)
  )
  return outcome(holder, failure)
end

---How long a call may spend on taking back what it has left in the store. A script waits for that, and
---must not miss its timeout by much.
---@param call tributary.Call
---@param duration number the lease's, after which nobody would wait any longer
---@return number seconds
function leaving.clean_up_seconds(call, duration)
  local is_script = (call:find_driver() or {}).blocks
  return is_script and math.min(call.timeout / 2, duration + 1) or duration + 1
end

---For a host that is stopping. It tries until the call is over, and then the holder ends whatever
---the store says.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
function leaving.release_finally(holder, call)
  local failure
  holder:tell({ name = "leave" })
  for _ in Backoff.WRITES:attempts(call) do
    local returned, problem = pcall(holder.drive, holder, call, "release")
    failure = returned and outcome(holder, problem) or nil
    local is_closed = failure and failure.code == "invalid_operation"
    if not returned then -- as when a token provider raises, which may pass
      failure = failures.adopt("invalid_operation", problem)
    end
    if holder.phase == "ended" or not failure or is_closed or not call:find_driver() then
      break
    end
  end
  if holder.phase ~= "ended" and call:is_cancelled() then
    failure = outcome(holder, failures.cancelled())
  end
  holder:tell({ name = "give_up", failure = failure })
  return holder.loss or failure
end

return leaving
