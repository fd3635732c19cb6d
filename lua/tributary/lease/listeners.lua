-- A host's listeners: one for each driver on which it holds leases with `notify`. They are made at first
-- use, so each worker of nginx has its own.
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local Listener = require("tributary.lease.listener")

---@class tributary.Listeners
---@field private store tributary.Store
---@field private logger tributary.Logger
---@field private by_driver table<tributary.Driver, tributary.Listener>
local Listeners = {}
Listeners.__index = Listeners

local CLOSING_SECONDS = 2

---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.Listeners
function Listeners.new(store, logger)
  return setmetatable({ store = store, logger = logger, by_driver = {} }, Listeners)
end

---@param listener tributary.Listener
local function close_apart(listener)
  pcall(listener.close, listener, Call.begin({ timeout = CLOSING_SECONDS }))
end

---A host can outlive any number of loops.
---@private
function Listeners:drop_retired()
  for driver, listener in pairs(self.by_driver) do
    if listener:is_retired() then
      self.by_driver[driver] = nil
      Call.detach(bind(close_apart, listener))
    end
  end
end

---@param driver tributary.Driver?
---@return tributary.Listener? listener nil where nothing runs in the background
function Listeners:on(driver)
  local listener = self.by_driver[driver]
  if driver and (not listener or listener:is_inherited()) then
    self:drop_retired()
    listener = Listener.new(self.store, driver, self.logger)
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
