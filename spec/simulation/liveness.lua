-- Once the faults stop, every call returns, every lease is held or has ended, and every record can
-- be acquired. The servers keep running until that has been seen.
local player = require("spec.simulation.player")
local Server = require("spec.simulation.server")
local world = require("spec.simulation.world")

-- The longest timeout of any call, after the longest pause.
local CALL_SECONDS = 40
local SETTLING_SECONDS = 8

local function nothing() end

local function run_for(seconds)
  local stop_at = world.now + seconds
  world.after(seconds, nothing)
  world.run(function()
    return world.now >= stop_at
  end, nothing)
end

-- `complaint(item)` says what is still wrong with each of `list()`, if anything is.
local function await(seconds, list, complaint)
  local deadline = world.now + seconds
  while true do
    local wrong
    for _, item in ipairs(list()) do
      wrong = wrong or complaint(item)
    end
    if not wrong then
      return
    elseif world.now > deadline then
      error("liveness: " .. wrong, 0)
    end
    run_for(0.1)
  end
end

local function await_calls()
  await(CALL_SECONDS, function()
    return world.servers
  end, function(server)
    return server.tasks[1] and "a call has not returned"
  end)
end

local function await_tenures(history, what, is_wrong)
  await(SETTLING_SECONDS, function()
    return history.progress:open_on()
  end, function(tenure)
    return is_wrong(tenure) and ("%s (%s)"):format(what, tenure:describe())
  end)
end

local function await_calm(history)
  local calm_from = math.max(history.store.late_until, history.store.out_until)
  for _, server in ipairs(world.servers) do
    calm_from = math.max(calm_from, server.paused_until)
  end
  run_for(math.max(calm_from - world.now, 0))
end

-- No call saves these changes, so they show whether each lease's upkeep is still alive.
local function change_every_lease(history)
  local function await_saves()
    await_tenures(history, "a change is not saved", function(tenure)
      return tenure:owes()
    end)
  end
  local open = history.progress:open_on()
  for position, tenure in ipairs(open) do
    if not tenure.is_closed and tenure.lease:is_held() then
      local change = history.plays.unstorable and position == 1 and player.spoil or player.edit
      change(tenure.lease.state)
    end
  end
  await_saves()
  for _, tenure in ipairs(open) do
    player.mend(tenure.lease.state)
    tenure.excused_until = nil
  end
  await_saves()
end

local function for_each_player(history, server, fn)
  for _, id in ipairs(history.players) do
    server:spawn(function()
      fn(id)
    end)
  end
  await_calls()
end

local function acquire_every_record(history, server)
  for_each_player(history, server, function(id)
    local lease, message = server:acquire(id, SETTLING_SECONDS)
    if not lease then
      world.fail("liveness: a record cannot be acquired: " .. message)
    end
  end)
end

-- The last server holds every player until its upkeep has settled what the others left.
local function settle_every_record(history, server)
  while world.servers[1] ~= server do
    world.servers[1]:exit()
  end
  run_for(0.1) -- their last writes land
  await(SETTLING_SECONDS, function()
    return history.players
  end, function(id)
    local header = history.ledger.latest[id].header
    return (header.marks or header.pending or header.mail)
      and ("a holder leaves mail or a transaction unsettled (%s)"):format(id)
  end)
  for_each_player(history, server, function(id)
    local lease, released, message = server:held(id), nil, "it has ended"
    if lease then
      released, message = server:release(lease)
    end
    if not released then
      world.fail(("liveness: the last lease on %s cannot be released: %s"):format(id, message))
    end
  end)
end

-- After a release that failed, the game is not called when the lease ends. So it asks.
local function probe_released(history)
  for _, tenure in ipairs(history.progress:open_on()) do
    if tenure.is_released then
      tenure.server:spawn(function()
        local _, _, failure = tenure.lease:save({ timeout = SETTLING_SECONDS })
        if failure and failure.code == "conflict" then
          tenure:ended("released")
        end
      end)
    end
  end
  await_calls()
end

return function(history)
  await_calls()
  await_calm(history)
  await_tenures(history, "a lease is not held, and has not ended", function(tenure)
    return not tenure.is_released and not tenure.lease:is_held()
  end)
  change_every_lease(history)
  local last = Server.start(history, 2)
  acquire_every_record(history, last)
  probe_released(history)
  await_tenures(history, "a lease has not ended, though another has its record", function(tenure)
    return tenure.server ~= last
  end)
  settle_every_record(history, last)
end
