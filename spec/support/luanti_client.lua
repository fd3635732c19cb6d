-- Just enough of Luanti's protocol to join as a new player, chat, and see the inventory. On loopback
-- nothing that it sends is lost, so it waits for no acknowledgement.
local socket = require("socket")

local pack, unpack = rawget(string, "pack"), rawget(string, "unpack")

local Client = {}
Client.__index = Client

local PROTOCOL_ID, FIRST_SEQUENCE = 0x4f457403, 65500
local CONTROL, ORIGINAL, SPLIT, RELIABLE = 0, 1, 2, 3
local ACK, SET_PEER_ID, DISCONNECT = 0, 1, 3
local TO_SERVER = { init = 0x02, init2 = 0x11, chat = 0x32, ready = 0x43, first_srp = 0x50 }
local TO_CLIENT = {
  [0x02] = "hello",
  [0x03] = "accepted",
  [0x0a] = "denied",
  [0x27] = "inventory",
  [0x2f] = "chat",
  [0x3c] = "media",
}

function Client:send_packet(channel, bytes)
  assert(self.udp:send(pack(">I4I2B", PROTOCOL_ID, self.peer_id, channel) .. bytes))
end

function Client:send(command, format, ...)
  self:send_packet(0, pack(">BI2BI2" .. format, RELIABLE, self.sequence, ORIGINAL, command, ...))
  self.sequence = (self.sequence + 1) % 65536
end

function Client:note(message)
  local name = TO_CLIENT[unpack(">I2", message)]
  if name then
    self.heard[name] = (self.heard[name] or "") .. message:sub(3):gsub("%z", "")
  end
end

function Client:take(channel, bytes)
  local kind = bytes:byte()
  if kind == RELIABLE then
    self:send_packet(channel, pack("BB", CONTROL, ACK) .. bytes:sub(2, 3))
    self:take(channel, bytes:sub(4))
  elseif kind == CONTROL and bytes:byte(2) == SET_PEER_ID then
    self.peer_id, self.heard.peer_id = unpack(">I2", bytes, 3), ""
  elseif kind == ORIGINAL then
    self:note(bytes:sub(2))
  elseif kind == SPLIT then
    local number, count, position, rest = unpack(">I2I2I2", bytes, 2)
    local name = channel .. " " .. number
    local parts = self.parts[name] or { missing = count }
    parts.missing = parts.missing - (parts[position + 1] and 0 or 1)
    self.parts[name], parts[position + 1] = parts, bytes:sub(rest)
    if parts.missing == 0 then
      self:note(table.concat(parts))
    end
  end
end

-- Waits until messages of that name have had `text` in them. It gives them all, and forgets them.
function Client:await(name, text, when_quiet)
  local deadline = socket.gettime() + 30
  while not (self.heard[name] and self.heard[name]:find(text or "", 1, true)) do
    local heard = self.heard[name] or self.heard.denied
    assert(socket.gettime() < deadline, ("no %s with %s: %s"):format(name, text, heard))
    local packet = self.udp:receive()
    if packet then
      self:take(packet:byte(7), packet:sub(8))
    elseif when_quiet then
      when_quiet()
    end
  end
  local heard = self.heard[name]
  self.heard[name] = nil
  return heard
end

function Client:say(text)
  self:send(TO_SERVER.chat, "I2c" .. 2 * #text, #text, (text:gsub(".", "\0%0")))
end

function Client:leave()
  self:send_packet(0, pack("BB", CONTROL, DISCONNECT))
  self.udp:close()
end

-- The server must not know the name yet: a first login needs no proof of a password.
function Client.join(port, name)
  local self = setmetatable(
    { udp = socket.udp4(), peer_id = 0, sequence = FIRST_SEQUENCE, heard = {}, parts = {} },
    Client
  )
  assert(self.udp:setpeername("127.0.0.1", port))
  self.udp:settimeout(0.1)
  self:await("peer_id", "", function()
    self.sequence = FIRST_SEQUENCE
    self:send(0, "")
  end)
  self:await(
    "hello",
    "",
    function() -- the server ignores this until its next step has noted the peer
      self:send(TO_SERVER.init, "BI2I2I2s2", 29, 0, 37, 41, name)
    end
  )
  self:send(TO_SERVER.first_srp, "s2s2B", "salt", "verifier", 0)
  self:await("accepted")
  self:send(TO_SERVER.init2, "s2", "")
  self:await("media")
  self:send(TO_SERVER.ready, "BBBBs2I2", 5, 6, 1, 0, "spec", 6)
  return self
end

return Client
