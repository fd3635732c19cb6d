-- Runs a read beside its hedges. core/cosmos/hedge.c says where they go, and which answer is final.
local all = require("tributary.driver.all")
local new_cancellation = require("tributary.driver.cancellation")

---@class tributary.HedgeOptions
---@field after? number seconds until the first hedge
---@field step? number seconds between that and each further one

---@class tributary.HedgePlan
---@field after number
---@field step number
---@field repeat_request fun(): tributary.core.Exchange?
---@field drive fun(exchange: tributary.core.Exchange, call: tributary.Call)

---@class tributary.Race: tributary.Waiter
---@field plan tributary.HedgePlan
---@field call tributary.Call the caller's, but cancelled when the race is decided
---@field exchanges tributary.core.Exchange[] the read itself, and then its hedges
---@field running integer
---@field winner tributary.core.Exchange?
local Race = {}
Race.__index = Race

local hedging = { DEFAULTS = { after = 0.5, step = 0.1 } }

---Stops every exchange. The caller's cancel token calls it too.
function Race:wake()
  self.call.cancel:cancel()
end

---@param exchange tributary.core.Exchange
---@param call tributary.Call
function Race:run(exchange, call)
  self.running = self.running + 1
  local returned, problem = pcall(self.plan.drive, exchange, call)
  self.running = self.running - 1
  if returned and not self.winner and exchange:is_final() then
    self.winner = exchange
  end
  if self.winner or self.running == 0 or not returned then
    self:wake()
  end
  if not returned then
    error(problem, 0)
  end
end

---@param seconds number
---@return boolean goes_on
function Race:pause(seconds)
  self.call:sleep(math.min(seconds, self.call:remaining()))
  return not self.call:is_over()
end

---The regions are counted only now, since the read may have been the one to discover them.
function Race:hedge()
  local count = self:pause(self.plan.after) and self.exchanges[1]:count_hedges() or 0
  all.each(count, count, function(number)
    local goes_on = number == 1 or self:pause((number - 1) * self.plan.step)
    local exchange = goes_on and self.plan.repeat_request()
    if exchange then
      table.insert(self.exchanges, exchange)
    end
    if exchange and exchange:become_hedge(self.exchanges[1], number) then
      self:run(exchange, self.call:with({ is_hedge = true }))
    end
  end)
end

---Returns once every exchange has stopped, so none is left holding a connection.
---@param read tributary.core.Exchange
---@param call tributary.Call
---@param plan tributary.HedgePlan
---@return tributary.core.Exchange finished the first with a final answer, or else `read`
function hedging.race(read, call, plan)
  -- A call that blocks gets a loop for the while, so the racers themselves do not block.
  local own = call:with({ cancel = new_cancellation(), is_racing = true, blocking = false })
  local race = setmetatable({ plan = plan, call = own, exchanges = { read }, running = 0 }, Race)
  if call:is_cancelled() then
    race:wake()
  elseif call.cancel then
    call.cancel:_add(race)
  end
  all.each(2, 2, function(position)
    if position == 1 then
      race:run(read, race.call)
    else
      race:hedge()
    end
  end, call)
  if call.cancel then
    call.cancel:_remove(race)
  end

  local winner = race.winner or read
  for _, exchange in ipairs(race.exchanges) do
    if exchange ~= winner then
      winner:absorb(exchange)
    end
  end
  return winner
end

return hedging
