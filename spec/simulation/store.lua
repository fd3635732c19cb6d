-- A provider as unkind as Cosmos may be. A read can show any version that is not older than what
-- that server has been answered with, as under session consistency.
local tributary = require("tributary")
local world = require("spec.simulation.world")

local Store = {}
Store.__index = Store

-- `watch(name, before, after)` sees each change. A version without data is a deletion.
function Store.new(watch)
  return setmetatable({ versions = {}, watch = watch, faults = 0, out_until = 0, etags = 0 }, Store)
end

function Store:history(name)
  self.versions[name] = self.versions[name] or { {} }
  return self.versions[name]
end

function Store:latest(name)
  local history = self:history(name)
  return history[#history]
end

function Store:change(name, envelope, options)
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
  table.insert(self:history(name), after)
  self.watch(name, before, after)
  return after.etag or 1
end

-- A request is carried out by the world, so it lands even if its sender has crashed meanwhile.
function Store:request(session, name, is_write, options, carry_out)
  local function is_faulty(share)
    return world.chance(self.faults * share)
  end
  local there, back = world.fraction() * 0.01, world.fraction() * 0.01
  if world.now < self.out_until or is_faulty(0.2) then
    tributary.sleep(there)
    return tributary.failure(world.now < self.out_until and "unavailable" or "throttled", "not now")
  end
  local is_lost, is_late = is_faulty(0.2), is_faulty(0.3)
  local is_unanswered = is_lost or is_late or is_faulty(0.3) or there + back > options.timeout
  local answer, reached
  if not is_lost then
    world.after(is_late and world.fraction() * 3 or there, function()
      answer = { carry_out() }
      reached = #self:history(name)
    end)
  end
  tributary.sleep(math.min(there + back + 1e-6, options.timeout))
  if is_unanswered or not answer then
    return tributary.failure(is_write and "outcome_unknown" or "timeout", "no reply")
  end
  session[name] = is_write and math.max(session[name] or 1, reached) or session[name]
  return answer[1], answer[2], answer[3]
end

-- One server's way to it.
function Store:provider()
  local session, provider = {}, { format = "simulated", supports_conditions = true }
  function provider.read(_, key, options)
    local name = key.stream.entity_id
    local found, message, failure = self:request(session, name, false, options, function()
      local history, oldest = self:history(name), session[name] or 1
      local is_stale = world.chance(self.faults * 2)
      return is_stale and math.max(oldest, #history - math.floor(world.fraction() * 6)) or #history
    end)
    if not found then
      return nil, message, failure
    end
    session[name] = math.max(session[name] or 1, found)
    local version = self:history(name)[found]
    return version.data and version or nil
  end
  function provider.write(_, key, envelope, options)
    return self:request(session, key.stream.entity_id, true, options, function()
      return self:change(key.stream.entity_id, envelope, options)
    end)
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
