-- A host's listeners: one for each driver on which it holds leases with `notify`. They are made at first
-- use, so each worker of nginx has its own.
local Listener = require("tributary.lease.listener")

---@class tributary.Listeners
---@field private store tributary.Store
---@field private by_driver table<tributary.Driver, tributary.Listener>
local Listeners = {}
Listeners.__index = Listeners

local CLOSING_SECONDS = 2

---@param store tributary.Store
---@return tributary.Listeners
function Listeners.new(store)
  return setmetatable({ store = store, by_driver = {} }, Listeners)
end

---@param driver tributary.Driver?
---@return tributary.Listener? listener nil where nothing runs in the background
function Listeners:on(driver)
  local listener = self.by_driver[driver]
  if driver and (not listener or listener:is_inherited()) then
    listener = Listener.new(self.store, driver)
    self.by_driver[driver] = listener
  end
  return listener
end

---@param call tributary.Call
function Listeners:close(call)
  for _, listener in pairs(self.by_driver) do
    listener:close(call:within(CLOSING_SECONDS))
  end
end

return Listeners
