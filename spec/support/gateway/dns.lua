-- A name server for nginx's `resolver`. Every name is 127.0.0.1.
local cqueues = require("cqueues")
local socket = require("socket")

local dns = {}

local function answer(question)
  local header = question:sub(1, 2) .. string.pack(">I2I2I2I2I2", 0x8180, 1, 1, 0, 0)
  return header .. question:sub(13) .. string.pack(">I2I2I2I4s2", 0xC00C, 1, 1, 60, "\127\0\0\1")
end

-- Returns its UDP port.
function dns.serve(scheduler)
  local udp = socket.udp()
  assert(udp:setsockname("127.0.0.1", 0))
  udp:settimeout(0)
  scheduler:wrap(function()
    while cqueues.poll({ pollfd = math.tointeger(udp:getfd()), events = "r" }) do
      local question, address, port = udp:receivefrom()
      if question then
        udp:sendto(answer(question), address, port)
      end
    end
  end)
  return tonumber((select(2, udp:getsockname())))
end

return dns
