-- A provider as unkind as Cosmos may be. A read can show any version that is not older than what
-- that server has been answered with, as under session consistency.
local Call = require("tributary.driver.call")
local failures = require("tributary.support.failure")
local tributary = require("tributary")
local world = require("spec.simulation.world")

local Store = {}
Store.__index = Store

local PROVIDER_ONLY =
  { if_absent = true, if_match = true, if_none_match = true, resend = true, session_token = true }
local CONNECTION = { close = function() end }
local LATEST_LANDING = 3

-- `watch(name, version, server)` sees each change. A version without data is a deletion.
function Store.new(watch)
  return setmetatable({
    versions = {},
    oldest = {},
    watch = watch,
    faults = 0,
    out_until = 0,
    late_until = 0,
    etags = 0,
  }, Store)
end

function Store:history(name)
  self.versions[name] = self.versions[name] or { { at = 0 } }
  return self.versions[name]
end

function Store:latest(name)
  local history = self:history(name)
  return history[#history]
end

function Store:change(server, name, envelope, options)
  local before = self:latest(name)
  if options.if_absent and before.data then
    return tributary.failure("conflict", "it exists")
  elseif not envelope and not before.data then
    return 0
  elseif options.if_match and options.if_match ~= before.etag then
    return tributary.failure("precondition_failed", "the etag is stale")
  end
  self.etags = self.etags + 1
  local after = envelope
      and {
        data = envelope.data,
        data_content_type = envelope.data_content_type,
        etag = "e" .. self.etags,
      }
    or {}
  after.at = world.now
  table.insert(self:history(name), after)
  self.watch(name, after, server)
  return after.etag or 1
end

-- The version that a record had at `time`, and then each later one.
function Store:since(name, time)
  local history, versions = self:history(name), {}
  for position = #history, self.oldest[name] or 1, -1 do
    table.insert(versions, 1, history[position])
    if history[position].at <= time then
      break
    end
  end
  return versions
end

-- Loses acknowledged writes, as a failover can. The old version has its old etag.
function Store:go_back(name, version)
  table.insert(self:history(name), version)
  self.oldest[name] = #self:history(name)
end

-- The seconds that a request, or its answer, is on its way.
function Store:delay(name)
  if name:find("^slow") then
    return 0.05 + world.fraction() * 0.05
  end
  return self.steady_delay or world.fraction() * 0.01
end

function Store:is_faulty(server, share)
  local is_faulty = world.chance(self.faults * share)
  if is_faulty then
    server:trouble(world.now)
  end
  return is_faulty
end

-- A request is carried out by the world, so it lands even if its sender has crashed meanwhile.
function Store:start(request, answer)
  local server, name = request.server, request.name
  local there, back = self:delay(name), self:delay(name)
  local is_out = world.now < self.out_until
  if is_out or self:is_faulty(server, 0.2) then
    return world.after(there, function()
      request.results = { tributary.failure(is_out and "unavailable" or "throttled", "not now") }
      answer()
    end)
  end
  local is_lost, is_late = self:is_faulty(server, 0.2), self:is_faulty(server, 0.3)
  local is_unanswered = is_lost or is_late or self:is_faulty(server, 0.3)
  local results
  if is_late then
    self.late_until = world.now + LATEST_LANDING
  end
  if not is_lost then
    world.after(is_late and world.fraction() * LATEST_LANDING or there, function()
      results = { request.carry_out() }
      request.reached = #self:history(name)
    end)
  end
  world.after(there + back + 1e-6, function()
    request.results = not is_unanswered and results or nil
    answer()
  end)
end

-- Goes through the scheduler's queue and slots, as a request to Cosmos does.
function Store:send(request, options)
  local common = {}
  for key, value in pairs(options) do
    if not PROVIDER_ONLY[key] then
      common[key] = value
    end
  end
  local call = Call.begin(common)
  function request.start(answer)
    self:start(request, answer)
  end
  if call:is_over() or call:driver():send(request, CONNECTION, call) then
    return failures.pass(call:ending("before its request was sent"))
  end
  request.is_over = true
  local results = request.results
  if results then
    return results[1], results[2], results[3]
  end
  local cause = call:is_cancelled() and "cancelled" or "timeout"
  if request.is_write then
    return tributary.failure("outcome_unknown", "no reply", { reason = cause })
  end
  return tributary.failure(cause, "no reply")
end

-- One server's way to it.
function Store:provider(server)
  local session, provider = {}, { format = "simulated", supports_conditions = true }
  function provider.read(_, key, options)
    local name = key.stream.entity_id
    local history, seen = self:history(name), session[name] or 1
    local function carry_out()
      local lag = self:is_faulty(server, 2) and math.floor(world.fraction() * 6) or 0
      return math.max(seen, self.oldest[name] or 1, #history - lag)
    end
    local found, message, failure =
      self:send({ server = server, name = name, carry_out = carry_out }, options)
    if not found then
      return nil, message, failure
    end
    session[name] = math.max(session[name] or 1, found)
    return history[found].data and history[found] or nil
  end
  function provider.write(_, key, envelope, options)
    local name = key.stream.entity_id
    local request = { server = server, name = name, is_write = true }
    function request.carry_out()
      return self:change(server, name, envelope, options)
    end
    local etag, message, failure = self:send(request, options)
    session[name] = math.max(session[name] or 1, request.results and request.reached or 1)
    return etag, message, failure
  end
  function provider.delete(_, key, options)
    return provider:write(key, nil, options)
  end
  function provider.delete_all()
    return 0
  end
  return provider
end

return Store
