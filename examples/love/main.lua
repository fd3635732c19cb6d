-- A headless LÖVE server that keeps each player's inventory under a lease. examples/love/run starts it.
-- A client sends its name as the first line, and then the name of each item that it picks up.
local socket = require("socket")
local tributary = require("tributary")

local INVENTORY = {
  name = "GAME.WORLD.SATCHEL.V1",
  history = false,
  leases = { duration = 6, autosave = 5 },
  default = function()
    return {}
  end,
}
local LONGEST_LINE = 64

local logger = tributary.logger(function(level, message)
  io.stderr:write(level, ": ", message, "\n")
end)
local loop, clients = tributary.loop({ logger = logger }), {}
local host, inventories, listener

function love.load(arguments)
  host = assert(tributary.open(arguments[1], { types = { INVENTORY }, logger = logger }))
  inventories = host:states(INVENTORY.name)
  listener = assert(socket.bind("127.0.0.1", arguments[2]))
  listener:settimeout(0)
  io.stderr:write("Listening on ", table.concat({ listener:getsockname() }, ":", 1, 2), "\n")
end

local function dismiss(client, why)
  clients[client] = nil
  client.socket:send(why .. "\n")
  client.socket:close()
end

local function show_inventory(client)
  client.socket:send(tributary.json.encode(client.lease.state) .. "\n")
end

-- It runs as a task, so frames go on while it waits.
local function join(client, name)
  local lease, message = inventories:acquire(name, {
    before_save = function(_, reason)
      if reason == "handover" or reason == "release" then -- the last save
        clients[client] = nil
      end
    end,
    on_lost = function(_, reason)
      dismiss(client, reason)
    end,
  })
  if not lease then
    logger:error(name .. ": " .. message)
    return dismiss(client, "try again")
  end
  client.lease, clients[client] = lease, true
  show_inventory(client)
end

local function serve(client)
  local line, problem, unfinished = client.socket:receive("*l", client.unfinished)
  client.unfinished = unfinished
  if problem == "timeout" and #unfinished <= LONGEST_LINE then
    return
  elseif not line or #line > LONGEST_LINE or not line:find("^%w+$") then
    dismiss(client, "goodbye")
    if client.lease then
      loop:spawn(client.lease.release, client.lease)
    end
  elseif client.lease then
    client.lease.state[line] = (client.lease.state[line] or 0) + 1
    show_inventory(client)
  else
    clients[client] = nil -- until the inventory is here
    loop:spawn(join, client, line)
  end
end

function love.update()
  local accepted = listener:accept()
  if accepted then
    accepted:settimeout(0)
    clients[{ socket = accepted }] = true
  end
  for client in pairs(clients) do
    serve(client)
  end
  loop:step(0, { budget = 0.002 })
end

function love.quit()
  assert(host:stop({ timeout = 10 }))
end

-- LÖVE does not call love.quit after an error. The function that this returns gives the exit status.
function love.errorhandler(problem)
  logger:error(debug.traceback(tostring(problem), 2))
  if host then
    host:stop({ timeout = 10 }) -- it logs any loss
  end
  return function()
    return 1
  end
end
