-- Two things that Skynet's API does not offer, taken from the locals of its skynet.lua. On a Skynet
-- that lacks those locals, correct programs still work, and only the help for mistakes is lost.
local internals = {}

---@param fn any
---@param wanted string
---@return any value, boolean? is_found
local function upvalue(fn, wanted)
  for index = 1, type(fn) == "function" and debug.getinfo(fn, "u").nups or 0 do
    local name, value = debug.getupvalue(fn, index)
    if name == wanted then
      return value, true
    end
  end
end

---@param skynet table
---@return boolean is_inside false in a service's main chunk
---@return boolean? is_own a yield from here reaches Skynet, and not a `coroutine.resume` of the program's
function internals.running(skynet)
  local thread, is_main = coroutine.running()
  local resumed, is_found = upvalue(skynet.context, "running_thread")
  if is_main or not thread or is_found and not resumed then
    return false
  end
  local relay = package.loaded["skynet.coroutine"] -- its coroutines pass Skynet's yields on
  return true, not is_found or resumed == (relay and relay.thread() or thread)
end

---Makes Skynet drop the answer that the running coroutine has asked for, but is not waiting for. It
---would otherwise get that answer at its next wait, in place of the right one.
---@param skynet table
---@param sleeper thread the coroutine that tried to yield
function internals.forget_wait(skynet, sleeper)
  local resumed = upvalue(skynet.context, "running_thread")
  local waiting = upvalue(skynet.killthread, "session_id_coroutine") or {}
  local calling = upvalue(skynet.killthread, "watching_session") or {}
  local sleeping = upvalue(skynet.killthread, "sleep_session") or {}
  for session, thread in pairs(waiting) do
    if thread == resumed then
      waiting[session], calling[session], sleeping[sleeper] = "BREAK", nil, nil
    end
  end
end

return internals
