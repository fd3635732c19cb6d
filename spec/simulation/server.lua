-- A game server: its host, its tasks, and what it does when the library calls it back.
local drop_timers = require("spec.simulation.dropped_timers")
local player = require("spec.simulation.player")
local Tenure = require("spec.simulation.tenure")
local tributary = require("tributary")
local world = require("spec.simulation.world")

local Server = { DURATION = 1, AUTOSAVE = 0.7 }
Server.__index = Server

local TYPE = "GAME.WORLD.PLAYER.V1"
local LONGEST_BACKOFF = 1
local WORTH_A_RETRY = { throttled = true, unavailable = true }

local function start_host(server, version)
  local history = server.history
  local host = tributary
    .silo_builder()
    :use_mississippi(function(runtime)
      runtime:configure_silo(function(staged)
        staged.services:add_singleton("snapshot_storage_provider", history.store:provider(server))
        staged.services:add_singleton("logger", history.logger)
      end)
      runtime:add_snapshot_type({
        name = TYPE,
        history = false,
        leases = {
          duration = Server.DURATION,
          autosave = Server.AUTOSAVE,
          notify = server.notifies and { interval = 0.05 },
          touch = history.plays.touch,
        },
        operation_ids = 1000,
        migrations = { version == 2 and player.rename_gold or nil },
        default = function()
          local state = player.new(history:name("life"))
          return version == 2 and player.rename_gold(state) or state
        end,
      })
    end)
    :build()
  assert(host:start())
  return host
end

function Server.start(history, version)
  local plays = history.plays
  local self = setmetatable({
    history = history,
    tasks = {},
    tenures = {},
    paused_until = 0,
    frame_at = world.now,
    calm_from = 0,
    calm_seconds = 0,
    slots = plays.crowds and world.pick({ 4, 8 }) or nil,
    frame = plays.frames and world.pick({ false, 1 / 60, 1 / 30 }) or nil,
    skew = history.store.faults > 0 and world.pick({ 0, 0, 3600, -3600 }) or 0,
    notifies = plays.notify and world.chance(0.7),
    has_before_save = plays.hooks and world.chance(0.7),
  }, Server)
  self:trouble(history.store.out_until)
  self.host = start_host(self, version)
  self.players = self.host:states(TYPE)
  self.loop = tributary.loop({ logger = history.logger, max_in_flight = self.slots })
  if plays.dropped_timers then
    drop_timers(self)
  end
  table.insert(world.servers, self)
  return self
end

local function remove(list, value)
  for position, found in ipairs(list) do
    if found == value then
      return table.remove(list, position)
    end
  end
end

-- It crashes, or has nothing left to do.
function Server:exit()
  self.has_exited = true
  remove(world.servers, self)
end

-- It is not expected to make progress until `time`, nor while it backs off afterwards.
function Server:trouble(time)
  self.calm_from = math.max(self.calm_from, time + LONGEST_BACKOFF)
end

-- `fn` gets the entry in `tasks`. Nothing that a game does here may raise.
function Server:spawn(fn)
  local entry = {}
  table.insert(self.tasks, entry)
  entry.task = self.loop:spawn(function()
    coroutine.yield() -- until the world has set this server's clock
    local returned, problem = xpcall(fn, debug.traceback, entry)
    if not returned then
      world.fail("a task raised: " .. tostring(problem))
    end
    remove(self.tasks, entry)
  end)
  return entry
end

function Server:callbacks(tenure)
  local history = self.history
  local callbacks = {}
  function callbacks.on_message(lease, message)
    player.take_message(lease.state, message)
    history:maybe_raise()
  end
  function callbacks.on_lost(_, reason, failure)
    tenure:ended(reason, failure)
    history:maybe_raise()
  end
  function callbacks.on_save_failed()
    tenure:excuse()
    history:maybe_raise()
  end
  local function before_save(lease, reason)
    if tenure.has_more then
      tenure.has_more = false
      player.edit(lease.state)
    end
    tenure.is_closed = tenure.is_closed or reason == "handover" or reason == "release"
    history:maybe_raise()
  end
  callbacks.before_save = self.has_before_save and before_save or nil
  return callbacks
end

function Server:acquire(id, timeout)
  local progress = self.history.progress
  local tenure = Tenure.new(self, id)
  local options = self:callbacks(tenure)
  options.timeout = timeout or world.pick({ 0.5, 4, 4, 4 })
  local lease, message = self.players:acquire(id, options)
  if lease and not self.is_stopping and not tenure.ending then
    progress:begin(tenure, lease)
    self.tenures[lease], player.leases[lease.state] = tenure, lease
    lease:touch()
  end
  return lease, message
end

-- The lease, if the game has it and may still change its state.
function Server:held(id)
  local tenure = not self.is_stopping and self.tenures[self.players:held(id)]
  return tenure and not tenure.is_closed and tenure.lease or nil
end

function Server:release(lease, options)
  local tenure = self.tenures[lease]
  tenure.is_closed, tenure.is_released = true, true
  local released, message, failure = lease:release(options)
  if released then
    tenure:ended("released")
  else
    tenure.failure = failure -- the library keeps trying
  end
  return released, message
end

function Server:stop(timeout)
  local deadline = world.now + timeout
  local _, _, failure = self.host:stop({ timeout = timeout })
  if failure and WORTH_A_RETRY[failure.code] and world.now < deadline - LONGEST_BACKOFF then
    world.fail("progress: stop gave up before its timeout: " .. failure.message)
  end
  for _, tenure in ipairs(self.history.progress:open_on(self)) do
    tenure:ended("stopped", failure)
  end
end

-- What a game does between two steps: it changes its players, until it hears that it must not.
function Server:animate()
  for _, tenure in ipairs(self.is_stopping and {} or self.history.progress:open_on(self)) do
    if not tenure.is_closed then
      tenure.has_more = true
      player.edit(tenure.lease.state)
    end
  end
end

return Server
