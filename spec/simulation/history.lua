-- One seeded history: a few servers play through faults, the faults stop, and the books are checked.
local game = require("spec.simulation.game")
local Ledger = require("spec.simulation.ledger")
local Store = require("spec.simulation.store")
local tributary = require("tributary")
local world = require("spec.simulation.world")

local History = {}
History.__index = History

local SERVERS, PLAYERS, ACTORS = 3, 7, 2

function History:name(prefix)
  self.names = self.names + 1
  return prefix .. self.names
end

function History:heard(id, what, done, _, failure)
  self.ledger:heard(id .. what, done, failure)
  if done and what:find("^:traded") or done and what == ":sent" then
    self.counts.transactions = self.counts.transactions + 1
  end
end

function History:start_server(version)
  local server = game.start(self, version)
  server.tasks = {}
  for actor = 1, ACTORS do
    server.tasks[actor] = server.loop:spawn(function()
      coroutine.yield() -- until the world has set this server's clock
      server:play()
    end)
  end
end

local function has_played()
  for _, server in ipairs(world.servers) do
    for _, task in ipairs(server.tasks) do
      if not task:done() then
        return false
      end
      task:result()
    end
  end
  return true
end

function History:disturb(server, is_doomed)
  local risk = self.store.faults * 0.02
  if is_doomed or world.chance(risk) then
    self.counts.crashes = self.counts.crashes + 1
    server:crash()
    self:start_server(self.left < self.upgrade_at and 2 or 1)
  elseif world.chance(risk) then
    server.paused_until = world.now + world.fraction() * 4
  elseif world.chance(risk / 4) then
    self.store.out_until = world.now + world.fraction() * 3
  end
end

function History:recover()
  self.store.faults, self.store.out_until, world.servers = 0, 0, {}
  world.run(world.is_quiet)
  local server = game.start(self, 2)
  local task = server.loop:spawn(function()
    for _, id in ipairs(self.players) do
      local lease = assert(server.players:acquire(id, { on_message = game.take_message }))
      tributary.sleep(0.2)
      assert(lease:release())
    end
  end)
  world.run(function()
    return task:done()
  end, type)
  task:result()
end

-- With `crash_at`, the server that does that piece of work crashes. It gives the number of pieces.
return function(seed, operations, counts, crash_at)
  world.reset(seed)
  local ledger, players, errors = Ledger.new(), {}, {}
  for number = 1, PLAYERS do
    players[number] = ("%s-%d-%d"):format(crash_at or "p", seed, number)
  end
  local self = setmetatable({
    ledger = ledger,
    counts = counts,
    players = players,
    left = operations,
    upgrade_at = operations * world.fraction() / 2,
    names = 0,
    tenures = 0,
    orders = {},
    rewards = {},
    logger = tributary.logger(function(level, message)
      errors[#errors + 1] = (level == "error" or message:find("%.lua:%d")) and message or nil
    end),
    store = Store.new(function(name, _, after)
      ledger:watch(name, after)
    end),
  }, History)
  self.store.faults = world.pick({ 0.01, 0.05, 0.1, 0.25 })

  for _ = 1, SERVERS do
    self:start_server(1)
  end
  world.run(function()
    return self.left == 0 and has_played()
  end, function(server)
    self:disturb(server, world.pieces == crash_at)
  end)
  local pieces = world.pieces
  self:recover()
  assert(not errors[1], errors[1])
  ledger:close(players)
  counts.operations, counts.writes =
    counts.operations + operations, counts.writes + self.store.etags
  return pieces
end
