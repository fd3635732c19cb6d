-- One seeded history: a few servers play through faults, the faults stop, and the books are checked.
local check_liveness = require("spec.simulation.liveness")
local disturb = require("spec.simulation.disturb")
local Ledger = require("spec.simulation.ledger")
local mailbox = require("tributary.record.mailbox")
local mix_of_actions = require("spec.simulation.actions")
local plays = require("spec.simulation.plays")
local Progress = require("spec.simulation.progress")
local Server = require("spec.simulation.server")
local server_record = require("tributary.record.server_record")
local Store = require("spec.simulation.store")
local tables = require("tributary.support.tables")
local tributary = require("tributary")
local world = require("spec.simulation.world")

local History = {}
History.__index = History

local SERVERS, PLAYERS, ACTORS = 3, 7, 2
local ON_PURPOSE = "raised on purpose"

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

function History:maybe_raise(chance)
  if self.plays.raising and self.left > 0 and world.chance(chance or 0.2) then
    error(ON_PURPOSE, 0)
  end
end

-- A line that names a source file is an error that the library has caught, and so a bug.
function History:log(level, message)
  if message:find("%.lua:%d") and not message:find(ON_PURPOSE) then
    world.fail("an error was caught and logged: " .. message)
  end
  self.logged_error = self.logged_error or level == "error" and message
  self:maybe_raise(0.5)
end

function History:start_actor(server)
  server:spawn(function(entry)
    while self.left > 0 and not entry.is_cancelled and not server.is_stopping do
      self.left = self.left - 1
      world.pick(self.actions)(server, self:name("op"))
      tributary.sleep(world.fraction() * 0.05)
    end
  end).is_actor =
    true
end

function History:start_server()
  local server = Server.start(self, self.left < self.upgrade_at and 2 or 1)
  for _ = 1, ACTORS do
    self:start_actor(server)
  end
end

local function new(prefix, operations, counts)
  local chosen = plays.choose()
  local self = setmetatable({
    plays = chosen,
    actions = mix_of_actions(chosen),
    ledger = Ledger.new(),
    progress = Progress.new(),
    counts = counts,
    players = {},
    is_guild = {},
    left = operations,
    floods_left = 2,
    upgrade_at = operations * world.fraction() / 2,
    may_log_errors = chosen.raising or chosen.unstorable,
    names = 0,
    orders = {},
    rewards = {},
  }, History)
  for number = 1, PLAYERS do
    self.players[number] = ("%s-%d"):format(prefix, number)
    self.is_guild[self.players[number]] = chosen.guilds and number % 3 == 0
  end
  self.logger = tributary.logger(function(level, message)
    self:log(level, message)
  end)
  self.store = Store.new(function(name, version, writer)
    if not tables.find(self.players, name) then
      return
    end
    local record = Ledger.open(version)
    self.ledger:watch(name, record)
    self.progress:watch(name, record, writer)
  end)
  self.store.faults = world.pick({ 0, 0, 0.01, 0.05, 0.1, 0.25 })
  -- Without jitter, evenly spaced mail can keep a holder's writes out for good.
  self.store.steady_delay = chosen.floods and world.pick({ false, 0.0025 })
  mailbox.MOST_MESSAGES = chosen.floods and 1000 or 3 -- so that mailboxes fill
  server_record.MOST_NOTICES = world.pick({ 1, 256 }) -- so that they overflow
  return self
end

-- It gives the number of pieces of work.
function History:play(crash_at)
  for _ = 1, SERVERS do
    self:start_server()
  end
  world.run(function()
    return self.left == 0
  end, function(server)
    disturb(self, server, world.pieces == crash_at)
  end)
  local pieces = world.pieces
  self.store.faults = 0
  check_liveness(self)
  self.ledger:close(self.players)
  self.progress:close()
  if self.logged_error and not self.may_log_errors and not self.progress:has_told_of_failure() then
    error("an error was logged for no reason: " .. self.logged_error, 0)
  end
  return pieces
end

-- With `crash_at`, the server that does that piece of work crashes. It gives the number of pieces.
return function(seed, operations, counts, crash_at)
  world.reset(seed)
  local self = new(("%s-%d"):format(crash_at or "p", seed), operations, counts)
  local setting = ("plays: %s; faults: %g"):format(plays.describe(self.plays), self.store.faults)
  local returned, result = xpcall(self.play, debug.traceback, self, crash_at)
  if not returned then
    error(tostring(result) .. "\n" .. setting, 0)
  end
  counts.operations, counts.writes =
    counts.operations + operations, counts.writes + self.store.etags
  return result
end
