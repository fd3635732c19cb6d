-- The game's side of a lease: its state in memory, and its callbacks, any of which may raise.
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")
local undoer = require("tributary.support.undo")
local yields = require("tributary.driver.yields")

---@class tributary.Game
---@field lease tributary.Lease
---@field callbacks tributary.AcquireOptions
---@field busy_in thread|true|nil while a callback is at work on the state, which is then half changed
---@field private state_type tributary.StateType
---@field private name string
local Game = {}
Game.__index = Game

---@param lease tributary.Lease
---@param callbacks tributary.AcquireOptions
---@param state_type tributary.StateType
---@param name string the entity's, for the log
---@return tributary.Game
function Game.new(lease, callbacks, state_type, name)
  return setmetatable(
    { lease = lease, callbacks = callbacks, state_type = state_type, name = name },
    Game
  )
end

---@param level "warn"|"error"
---@param text string
function Game:log(level, text)
  local logger = self.state_type.logger
  logger[level](logger, self.name .. ": " .. text)
end

---@return tributary.Stored? stored nil if the state is
---@return tributary.Failure? failure
function Game:encode()
  if self.lease.state == nil then
    return nil
  end
  local returned, stored, failure = pcall(self.state_type.encode, self.state_type, self.lease.state)
  if not returned then
    return nil,
      failures.new("argument", "validate raised: " .. tostring(stored), { reason = "invalid" })
  end
  return stored, failure
end

---A save from inside `once` or `on_message` would store a change without its id.
function Game:require_idle()
  if self.busy_in then
    failures.raise(
      "invalid_operation",
      "a lease cannot be saved from inside its own once, transact, on_message or before_save"
    )
  end
end

---The same, but a task that such a callback has spawned waits for it to return.
---@param call tributary.Call
---@return tributary.Failure?
function Game:await_idle(call)
  while self.busy_in do
    local driver = call:find_driver()
    if not driver or driver.blocks or self.busy_in == coroutine.running() then
      self:require_idle()
    elseif call:is_over() then
      return call:ending("while a callback was changing the state")
    end
    call:sleep(0)
  end
end

---@param games tributary.Game[]
---@param busy_in thread|true|nil
local function set_busy(games, busy_in)
  for _, game in ipairs(games) do
    game.busy_in = busy_in
  end
end

---@param games tributary.Game[] whose states it may change
---@param fn function it may not yield
---@param ... any
---@return table outcome what pcall returns, packed
local function run_alone(games, fn, ...)
  set_busy(games, coroutine.running() or true)
  local outcome = tables.pack(pcall(yields.forbid, fn, ...))
  set_busy(games, nil)
  return outcome
end

---Calls one game's callback, which may not yield, while none of `games` can be saved.
---@param games tributary.Game[]
---@param game tributary.Game
---@param name "before_save"|"after_change"
---@param ... any its arguments after the lease
function Game.call_back_among(games, game, name, ...)
  local outcome = game.callbacks[name] and run_alone(games, game.callbacks[name], game.lease, ...)
  if outcome and not outcome[1] then
    game:log("error", name .. " failed, so the state is saved as it is: " .. tostring(outcome[2]))
  end
end

---@param reason "autosave"|"save"|"handover"|"release"
function Game:before_save(reason)
  if self.callbacks.before_save then
    Game.call_back_among({ self }, self, "before_save", reason)
  end
end

---@return fun() undo which makes the state what it is now
function Game:checkpoint()
  local lease, state = self.lease, self.lease.state
  local undo = undoer(state)
  return function()
    undo()
    lease.state = state
  end
end

---Raises if a function has returned a new state, as one for `update` may, and left this one as it was.
---@param value any what it returned
---@param undo fun() from before it ran
function Game:require_change_in_place(value, undo)
  if type(value) == "table" and value ~= self.lease.state then
    local after, redo = self:encode(), self:checkpoint()
    undo()
    local before = self:encode()
    redo()
    if (before or {}).bytes == (after or {}).bytes then
      failures.raise(
        "invalid_operation",
        "once's function returned a table, which is not stored: change the state in place"
      )
    end
  end
end

---Lets `fn(...)` change the states. That is undone unless it agrees, and `check` then finds nothing.
---What it raises is raised again.
---@param games tributary.Game[]
---@param check fun(value: any, undos: table<tributary.Game, fun()>): tributary.Failure? it gets what `fn` returned
---@param fn function
---@param ... any
---@return table<tributary.Game, fun()>|false|nil undos to undo it later; false if it declined
---@return any refusal a failure, or its words for declining
function Game.try(games, check, fn, ...)
  local undos = {}
  for _, game in ipairs(games) do
    undos[game] = game:checkpoint()
  end
  local outcome = run_alone(games, function(...)
    local value, message, failure = fn(...)
    if value == false then
      return false, message
    elseif value == nil and message ~= nil then
      return nil, failures.adopt("invalid_operation", message, failure)
    end
    failure = check(value, undos)
    return not failure and undos or nil, failure
  end, ...)
  if not outcome[1] or not outcome[2] then
    for _, undo in pairs(undos) do
      undo()
    end
  end
  return tables.finally(nil, tables.unpack(outcome, 1, 3))
end

---As `Game.try` for this game alone. A game with `after_change` keeps values elsewhere, so they are copied
---in first, and out afterwards.
---@param check fun(value: any, undos: table<tributary.Game, fun()>): tributary.Failure?
---@param fn function
---@param ... any
---@return table<tributary.Game, fun()>|false|nil undos, any refusal
function Game:change(check, fn, ...)
  local games = { self }
  if self.callbacks.after_change then
    self:before_save("save")
  end
  local undos, refusal = Game.try(games, check, fn, ...)
  if undos then
    Game.call_back_among(games, self, "after_change")
  end
  return undos, refusal
end

---@package
---@param name "on_lost"|"on_save_failed"
---@param arguments fun(): ...
function Game:call_back(name, arguments)
  local returned, problem = pcall(self.callbacks[name], self.lease, arguments())
  if not returned then
    self:log("error", name .. " failed: " .. tostring(problem))
  end
end

---Calls back apart from the caller, so that the callback may yield.
---@param name "on_lost"|"on_save_failed"
---@param arguments fun(): ... from `bind`; gives those after the lease, at the last moment
function Game:notify(name, arguments)
  if self.callbacks[name] then
    Call.detach(bind(Game.call_back, self, name, arguments))
  end
end

return Game
