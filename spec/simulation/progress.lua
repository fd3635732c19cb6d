-- A change on a server that runs, and can reach the store, is stored in time, or the game is told.
local Server = require("spec.simulation.server")
local world = require("spec.simulation.world")

local Progress = {}
Progress.__index = Progress

local TICK = 0.1
-- The library may take 4 seconds to report that saves are failing.
local LONGEST_WAIT = Server.AUTOSAVE + 4.3

local function fail(what, tenure)
  error(("progress: %s (%s)"):format(what, tenure:describe()), 0)
end

function Progress.new()
  local self = setmetatable({ tenures = {}, open = {}, claims = {}, prepared = {} }, Progress)
  self:tick()
  return self
end

function Progress:tick()
  for _, server in ipairs(world.servers) do
    server.calm_seconds = server.calm_seconds + (world.now >= server.calm_from and TICK or 0)
  end
  self.open = self:open_on()
  for _, tenure in ipairs(self.open) do
    if tenure:has_lost_edits() then
      fail("a change was taken out of a state in memory", tenure)
    elseif tenure:wait() > LONGEST_WAIT then
      fail("a change was not stored in time, and the game was not told", tenure)
    end
  end
  world.after(TICK, function()
    self:tick()
  end)
end

-- The tenures that have not been heard to end, on that server or on all that run.
function Progress:open_on(server)
  local open = {}
  for _, tenure in ipairs(self.open) do
    open[#open + 1] = tenure:is_open() and (not server or tenure.server == server) and tenure or nil
  end
  return open
end

function Progress:begin(tenure, lease)
  table.insert(self.tenures, tenure)
  table.insert(self.open, tenure)
  tenure.lease, tenure.number = lease, #self.tenures
  lease.state.tenure, lease.state.edits = tenure.number, 1
  local claim = self.claims[tenure.name]
  if claim and claim.server == tenure.server then
    claim.tenure = tenure
  end
end

function Progress:note_stored(number, edits)
  local tenure = self.tenures[number]
  if tenure then
    tenure.stored = math.max(tenure.stored, edits)
  end
end

-- A pending state counts as stored once its transaction has a mark, since anyone can finish it then.
function Progress:watch_states(record)
  if record.player then
    self:note_stored(record.player.tenure, record.player.edits)
  end
  if record.pending then
    local id = record.header.pending.id
    self.prepared[id] = self.prepared[id] or {}
    self.prepared[id][tonumber(record.pending:match('"tenure":(%d+)')) or 0] =
      tonumber(record.pending:match('"edits":(%d+)'))
  end
  for _, mark in ipairs(record.header.marks or {}) do
    for number, edits in pairs(self.prepared[mark.id] or {}) do
      self:note_stored(number, edits)
    end
  end
end

local function note_taken(claim)
  local tenure, server = claim.tenure, claim.server
  local waited_from = math.min(claim.asked_at or math.huge, world.now - Server.DURATION)
  if tenure and tenure:is_open() and server.calm_from <= waited_from then
    tenure.edits_when_taken = tenure:edits()
  end
end

-- The store shows when a lease is taken, which its holder may learn much later.
function Progress:watch_claim(name, record, writer)
  local claim, lease = self.claims[name], record.header.lease
  if claim and lease and lease.holder == claim.holder then
    claim.asked_at = claim.asked_at or lease.request and world.now
    claim.is_doubted = lease.doubt ~= nil
    return
  elseif
    claim
    and writer ~= claim.server
    and record.version.data
    and (lease or claim.is_doubted)
  then
    note_taken(claim)
  end
  self.claims[name] = lease and not lease.brief and { holder = lease.holder, server = writer }
    or nil
end

function Progress:watch(name, record, writer)
  self:watch_states(record)
  self:watch_claim(name, record, writer)
end

-- A holder whose record went back in time cannot hand it over. What it had stored still counts.
function Progress:go_back(name)
  self.claims[name] = nil
end

function Progress:has_told_of_failure()
  for _, tenure in ipairs(self.tenures) do
    if tenure.failure or tenure.excused_until then
      return true
    end
  end
  return false
end

-- Judged last, when every late write has landed.
function Progress:close()
  for _, tenure in ipairs(self.tenures) do
    if (tenure.edits_when_taken or 0) > tenure.stored then
      fail("a server that could reach the store was taken with a change unsaved", tenure)
    elseif tenure.ending and tenure.last_edit > tenure.stored and not tenure.failure then
      fail("a lease ended with a change unsaved, and no failure", tenure)
    end
  end
end

return Progress
