-- Keeps a burst of calls from all being sent before the first 429 is heard. A request counts for
-- only a second, so slow ones, and those whose caller was killed, hold nobody up for longer.
local core = require("tributary.core")
local threads = require("tributary.driver.nginx.threads")
local WaitQueue = require("tributary.driver.wait_queue")

local now = core.now

local MOST_AT_ONCE, COUNTED_SECONDS = 128, 1

---@class tributary.nginx.Admission
---@field private count integer
---@field private since table<any, number>
---@field private queues table<any, tributary.WaitQueue>
local Admission = {}
Admission.__index = Admission

---@return tributary.nginx.Admission
function Admission.new()
  return setmetatable({ count = 0, since = {}, queues = {} }, Admission)
end

---@private
---@return number? due nil if there is room now
function Admission:room_at()
  local oldest, time = math.huge, now()
  for attempt, since in pairs(self.count >= MOST_AT_ONCE and self.since or {}) do
    if since + COUNTED_SECONDS <= time then
      self.since[attempt], self.count = nil, self.count - 1
    end
    oldest = math.min(oldest, since)
  end
  return self.count >= MOST_AT_ONCE and oldest + COUNTED_SECONDS or nil
end

---@param attempt tributary.core.Attempt
---@param call tributary.Call
---@return boolean admitted false if the call ended first
function Admission:enter(attempt, call)
  if self.count >= MOST_AT_ONCE or self.queues[1] then
    local queue = WaitQueue.of(self.queues, 1, call)
    local place = queue:join()
    while not queue:await(place, call) and not call:is_over() do
      local due = self:room_at()
      if not due then
        break
      end
      threads.wait(place.called, math.min(due, call.deadline), call.cancel)
    end
    queue:leave(place)
    if call:is_over() then
      return false
    end
  end
  self.since[attempt], self.count = now(), self.count + 1
  return true
end

---@param attempt tributary.core.Attempt
function Admission:leave(attempt)
  if self.since[attempt] then
    self.since[attempt], self.count = nil, self.count - 1
  end
  if self.queues[1] then
    self.queues[1].first.called:pulse()
  end
end

return Admission
