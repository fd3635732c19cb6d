-- What can happen to a server, or to the store, between two pieces of the server's work.
local world = require("spec.simulation.world")

-- A holder needs a while to tell a lost write from a stale read, and its trades wait meanwhile.
local FAILOVER_SECONDS = 2

local function crash(history, server)
  history.counts.crashes, history.may_log_errors = history.counts.crashes + 1, true
  server:exit()
  if not server.is_stopping then
    history:start_server()
  end
end

local function pause(server)
  server.paused_until = world.now + world.fraction() * 4
  server:trouble(server.paused_until)
end

local function cut_off(store)
  store.out_until = math.max(store.out_until, world.now + world.fraction() * 3)
  for _, server in ipairs(world.servers) do
    server:trouble(store.out_until)
  end
end

local function stop(history, server)
  server.is_stopping = true
  server:spawn(function()
    server:stop(world.pick({ 0.015, 0.2, 5, 30 }))
  end)
  history:start_server()
end

local function cancel(history, server)
  local entry = world.pick(server.tasks)
  if entry and not entry.is_cancelled then
    entry.is_cancelled = true
    entry.task:cancel()
    if entry.is_actor then
      history:start_actor(server)
    end
  end
end

-- One record loses its latest writes, or all of them do.
local function fail_over(history)
  local time, only = world.now - world.fraction(), world.chance(0.5) and world.pick(history.players)
  for _, name in ipairs(history.players) do
    local versions = history.store:since(name, time)
    local are_lost = versions[2] ~= nil and (not only or name == only)
    history.ledger:tear(versions, are_lost)
    if are_lost then
      history.store:go_back(name, versions[1])
      history.ledger:go_back(name, versions)
      history.progress:go_back(name)
    end
  end
  history.may_log_errors = true
  for _, server in ipairs(world.servers) do
    server:trouble(world.now + FAILOVER_SECONDS)
  end
end

return function(history, server, is_doomed)
  local plays, risk = history.plays, math.max(history.store.faults, 0.005) * 0.015
  if is_doomed or world.chance(risk) then
    crash(history, server)
  elseif server.is_stopping and not server.tasks[1] then
    server:exit()
  elseif world.chance(risk) then
    pause(server)
  elseif world.chance(risk / 4) then
    cut_off(history.store)
  elseif plays.stops and not server.is_stopping and world.chance(0.002) then
    stop(history, server)
  elseif plays.cancels and world.chance(0.01) then
    cancel(history, server)
  elseif plays.failovers and world.chance(0.001) then
    fail_over(history)
  elseif plays.animation and (server.frame or world.chance(0.1)) then
    server:animate()
  end
end
