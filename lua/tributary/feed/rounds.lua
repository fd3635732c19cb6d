-- Work that is done in rounds, one at a time, where a lease's upkeep would run. Where nothing runs in the
-- background, a caller who waits for it does the rounds.
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local Mutex = require("tributary.driver.mutex")

local now = core.now

---None of these raises.
---@class tributary.Chore
---@field begin fun(): tributary.Call for a round in the background
---@field work fun(call: tributary.Call)
---@field due_at fun(): number? nil if there is nothing to do until it is woken
---@field on_exit fun() nginx's worker is about to go

---@class tributary.Rounds: tributary.Timer
---@field private driver tributary.Driver?
---@field private chore tributary.Chore
---@field private mutex tributary.Mutex
local Rounds = {}
Rounds.__index = Rounds

local SECONDS_BETWEEN_ROLL_CALLS = 1

local function nothing() end

---@param driver tributary.Driver?
---@param chore tributary.Chore
---@return tributary.Rounds
function Rounds.new(driver, chore)
  local self =
    setmetatable({ driver = driver, chore = chore, mutex = Mutex.new(), due = 0 }, Rounds)
  self.run = bind(Rounds.on_timer, self)
  return self
end

---@return boolean
function Rounds:is_busy()
  return self.mutex:held_on("round") ~= nil
end

---Sets its timer for when work is due.
function Rounds:wake()
  if self.driver and not self:is_busy() then
    local due = self.chore.due_at()
    self.driver:schedule(self, due and math.max(due, now()))
  end
end

---@private
---@param call tributary.Call
function Rounds:work(call)
  if not self:is_busy() then
    self.mutex:run("round", call, bind(self.chore.work, call))
    self:wake()
  end
end

---@package
function Rounds:on_timer()
  local driver = self.driver --[[@as tributary.Driver]]
  if driver.is_exiting and driver.is_exiting() then
    self.chore.on_exit()
  elseif not driver.closed and self.chore.due_at() then
    driver:schedule(self, now() + SECONDS_BETWEEN_ROLL_CALLS) -- in case the host kills a round
    self:work(self.chore.begin())
  end
end

---@private
---@param call tributary.Call
---@return boolean
function Rounds:runs_beside(call)
  local driver = self.driver
  return driver ~= nil and not driver.closed and driver == call:find_driver()
end

---When a caller next has to stand in.
---@param call tributary.Call
---@param latest number
---@return number
function Rounds:next_turn(call, latest)
  local due = not self:runs_beside(call) and not self:is_busy() and self.chore.due_at()
  return math.min(due or latest, latest)
end

---Does a round that is due, unless the background will while this call waits.
---@param call tributary.Call
function Rounds:stand_in(call)
  if self:next_turn(call, math.huge) <= now() then
    self:work(call)
  end
end

---Waits for a round that is under way, unless that could not go on meanwhile.
---@param call tributary.Call
---@return tributary.Failure?
function Rounds:await_end(call)
  return select(2, self.mutex:run("round", call, nothing))
end

return Rounds
