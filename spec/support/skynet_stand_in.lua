-- The few functions of Skynet that its adapter calls, on plain coroutines, with `run` to drive them.
-- Like Skynet, it notes who waits before the yield, counts in hundredths of a second, and reuses its
-- coroutines. Unlike Skynet, it runs the newest ready coroutine first.
local tributary = require("tributary")

local skynet = { lines = {} }

local running_thread, last_session = nil, 0
local session_id_coroutine, sleep_session = {}, {} -- the names that the library looks for
local due, ready, spare = {}, {}, {}

function skynet.context()
  return running_thread
end

function skynet.killthread(victim)
  for token, session in pairs(sleep_session) do
    if session_id_coroutine[session] == victim then
      session_id_coroutine[session], sleep_session[token], due[session] = nil, nil, nil
    end
  end
  for _, turn in ipairs(ready) do
    turn.is_killed = turn.is_killed or turn[1] == victim
  end
  assert(rawget(coroutine, "close")(victim))
end

function skynet.error(line)
  table.insert(skynet.lines, line)
end

function skynet.fork(fn)
  local thread = table.remove(spare)
    or coroutine.create(function(job)
      while true do
        job()
        table.insert(spare, (coroutine.running()))
        job = coroutine.yield("SUSPEND")
      end
    end)
  table.insert(ready, { thread, fn })
  return thread
end

function skynet.sleep(ticks, token)
  token, last_session = token or coroutine.running(), last_session + 1
  assert(ticks % 1 == 0 and not sleep_session[token])
  session_id_coroutine[last_session], sleep_session[token] = running_thread, last_session
  due[last_session] = tributary.now() + ticks / 100
  coroutine.yield("SUSPEND")
  sleep_session[token] = nil
end

function skynet.wait(token)
  skynet.sleep(1e9, token)
end

local function answer(session)
  local thread = session_id_coroutine[session]
  session_id_coroutine[session], due[session] = nil, nil
  if type(thread) == "thread" then
    table.insert(ready, { thread })
  end
end

function skynet.wakeup(token)
  answer(sleep_session[token] or 0)
end

-- Until nothing is ready or asleep. Timers fire only when nothing is ready, as messages do in Skynet.
function skynet.run()
  while ready[1] or next(due) do
    while ready[1] do
      local turn = table.remove(ready)
      running_thread = turn[1]
      assert(turn.is_killed or coroutine.resume(turn[1], turn[2]))
      running_thread = nil
    end
    for session, time in pairs(due) do
      if time <= tributary.now() then
        answer(session)
      end
    end
    require("tributary.core").sleep(ready[1] and 0 or 0.001)
  end
end

return skynet
