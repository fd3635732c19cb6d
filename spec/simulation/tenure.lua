-- One lease, as the checks see it: which of its changes are stored, and what its game was told.
-- A change is known by the count of `edits` that it left in the state.
local Tenure = {}
Tenure.__index = Tenure

function Tenure.new(server, name)
  return setmetatable({ server = server, name = name, stored = 0, waiting = {} }, Tenure)
end

function Tenure:edits()
  return self.lease and self.lease.state.edits or 0
end

-- Whether its state has fewer changes than when this was last asked.
function Tenure:has_lost_edits()
  local earlier = self.edits_seen or 0
  self.edits_seen = self:edits()
  return self.edits_seen < earlier
end

function Tenure:is_open()
  return not self.ending and not self.server.has_exited
end

function Tenure:ended(reason, failure)
  self.failure = self.failure or failure
  if not self.ending then
    self.ending, self.last_edit = reason, self:edits()
  end
end

-- The game hears of a run of failed saves only once, so that covers it until a save succeeds.
function Tenure:excuse()
  self.excused_until = math.max(self:edits(), self.stored + 1)
end

-- Whether it has a change that is not stored, of which the game has not been told.
function Tenure:owes()
  return self:edits() > self.stored
    and not self.failure
    and self.stored >= (self.excused_until or 0)
end

-- Notes new changes. It gives the calm seconds for which the oldest that it owes has waited.
function Tenure:wait()
  if not self:owes() then
    self.waiting = self.waiting[1] and {} or self.waiting
    return 0
  end
  local waiting, calm = self.waiting, self.server.calm_seconds
  waiting[#waiting + 1] = { edits = self:edits(), since = calm }
  while waiting[1].edits <= self.stored do
    table.remove(waiting, 1)
  end
  return calm - waiting[1].since
end

function Tenure:describe()
  return ("%s, tenure %d, %d of %d changes stored, %s"):format(
    self.name,
    self.number,
    self.stored,
    self.last_edit or self:edits(),
    self.ending or "not ended"
  )
end

return Tenure
