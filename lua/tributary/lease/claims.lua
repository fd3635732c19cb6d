-- What those who do not hold an entity do about its lease.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local rules = require("tributary.lease.rules")

local claims = {}

local now, revise, with = core.now, Entity.revise, headers.with

---@param entity tributary.Entity
---@return nil, string message, tributary.Failure failure
function claims.refuse(entity)
  return failures.new(
    "conflict",
    entity:name() .. " is held under a lease: acquire it, or send it a message",
    { reason = "leased" }
  )
end

---@param view tributary.View
---@return tributary.Claim?
local function claim_of(view)
  return view.header and view.header.lease
end

---Reads again after a pause. Through a passing failure, the old view stands.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param seconds number
---@return tributary.View? view, string? message, tributary.Failure? failure
local function watch_for(call, entity, view, seconds)
  call:sleep(math.min(seconds, call:remaining()))
  if call:is_over() then
    return call:ending("while it waited for the holder of " .. entity:name())
  end
  local newer, message, failure = entity:read(call, { if_none_match = view.etag })
  if failure and not failures.is_transient(failure) then
    return nil, message, failure
  end
  return newer or view
end

---Makes `me` the holder: at once if there is none, and else after asking.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param me string
---@param duration number
---@return tributary.View? view, string? message, tributary.Failure? failure
function claims.take(call, state_type, entity, me, duration)
  local watch, move = {}, nil
  local function decide(view)
    local header, claim = view.header or {}, claim_of(view)
    local _, _, failure =
      state_type:knows(entity.key, math.max(header.schema or 1, (header.pending or {}).schema or 1))
    if failure then
      return failures.pass(failure)
    end
    move = rules.approach(claim, me, watch, now(), os.time())
    if move == "take" then
      return revise(view, {
        lease = { holder = me, duration = duration, stamp = os.time() },
        epoch = core.random_id(),
      })
    elseif move == "ask" then
      return revise(view, { lease = with(claim, { request = me, asked_at = os.time() }) })
    elseif move == "lost" then
      return failures.new(
        "conflict",
        "another newcomer acquired " .. entity:name() .. " first",
        { reason = "leased" }
      )
    end
  end

  local view, _, failure = entity:read(call)
  while view do
    view, _, failure = entity:change(call, decide, view)
    if view and (claim_of(view) or {}).holder == me then
      return view
    elseif view and move == "wait" then
      local pause = rules.pause(claim_of(view) --[[@as tributary.Claim]], watch, now(), os.time())
      view, _, failure = watch_for(call, entity, view, pause)
    end
  end
  return failures.not_applied(failure)
end

---Takes back the lease or the request of `me`. One that is still on its way is kept from landing,
---by a write that changes the etag.
---@param call tributary.Call
---@param entity tributary.Entity
---@param me string
---@return tributary.View? view, string? message, tributary.Failure? failure
function claims.withdraw(call, entity, me)
  local view, message, failure = entity:read(call)
  if not view or not view.etag then
    return view or nil, message, failure
  end
  local must_fence = entity.may_land
  return entity:change(call, function(found)
    local claim = claim_of(found)
    if claim and claim.holder == me then
      return revise(found, { lease = false, epoch = false })
    elseif claim and claim.request == me then
      return revise(found, { lease = with(claim, { request = false, asked_at = false }) })
    end
    return must_fence and revise(found, {}) or nil
  end, view)
end

-- The doubts that this process has raised, so that short calls can add up to one long wait.
---@type table<string, { id: string, since: number }>
local doubts = {}

---A view without a lease, or `conflict`. Our clock may be the one that is wrong, so a lease that
---looks abandoned is first marked with a doubt, which a live holder strikes out at its next check.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@return tributary.View? view, string? message, tributary.Failure? failure
function claims.clear(call, entity, view)
  local name, is_waiting = entity:name(), false
  local function decide(found)
    local claim, doubt = claim_of(found), doubts[name]
    is_waiting, doubts[name] = false, nil
    if not claim then
      return nil
    elseif not rules.looks_abandoned(claim, os.time()) or (doubt and not claim.doubt) then
      return claims.refuse(entity)
    elseif not claim.doubt then
      is_waiting = true
      return revise(found, { lease = with(claim, { doubt = core.random_id() }) })
    end
    doubt = doubt and doubt.id == claim.doubt and doubt or { id = claim.doubt, since = now() }
    if now() - doubt.since < rules.patience(claim, os.time()) then
      is_waiting, doubts[name] = true, doubt
      return nil
    end
    return revise(found, { lease = false, epoch = false })
  end

  local current, failure = view, nil ---@type tributary.View?, tributary.Failure?
  while current and claim_of(current) do
    local _
    current, _, failure = entity:change(call, decide, current)
    if current and is_waiting and doubts[name] then
      local pause =
        rules.pause(claim_of(current) --[[@as tributary.Claim]], doubts[name], now(), os.time())
      current = call:find_driver() and watch_for(call, entity, current, pause) or nil
      if not current then
        return claims.refuse(entity)
      end
    end
  end
  if not current then
    return failures.not_applied(failure)
  end
  return current
end

return claims
