-- Starts the gateway of main.lua, and controls it.
local dkjson = require("dkjson")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")
local socket = require("socket")

local Gateway = {}
Gateway.__index = Gateway

Gateway.KEY = assert(os.getenv("TRIBUTARY_SPEC_KEY"))

function Gateway.connection_string_for(endpoint)
  return ("AccountEndpoint=%s/;AccountKey=%s;"):format(endpoint, Gateway.KEY)
end

-- Its certificate is "trusted" or "stranger".
function Gateway.start(certificate)
  local path = os.getenv("TMPDIR") .. "/" .. (certificate or "trusted")
  local process =
    io.popen(shell.plain("exec lua5.4 spec/support/gateway/main.lua " .. shell.quote(path)))
  local ports = dkjson.decode(process:read("*l") or error("the gateway did not start"))
  local http = "http://127.0.0.1:" .. ports.http
  return setmetatable({
    process = process,
    control = assert(socket.connect("127.0.0.1", ports.control)),
    ports = ports,
    http = http,
    https = "https://localhost:" .. ports.https,
    connection_string = Gateway.connection_string_for("https://localhost:" .. ports.https),
  }, Gateway)
end

function Gateway:call(name, argument)
  assert(self.control:send(dkjson.encode({ call = name, argument = argument }) .. "\n"))
  local reply = dkjson.decode(self.control:receive("*l") or error("the gateway has gone"))
  assert(not reply.error, reply.error)
  return reply.result
end

-- The connection string of a TLS front that is not ours: nginx, offering HTTP/2.
function Gateway:behind_nginx()
  self.front = self.front
    or Nginx.start({
      listen = "ssl http2",
      http = ("upstream gateway { server 127.0.0.1:%d; keepalive 256; }"):format(self.ports.http),
      server = Nginx.CERTIFICATE .. [[
      client_max_body_size 4m; client_body_buffer_size 4m; large_client_header_buffers 4 32k;
      location / {
        proxy_pass http://gateway; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_next_upstream off; proxy_buffering off;
      }]],
    })
  return Gateway.connection_string_for("https://localhost:" .. self.front.port)
end

function Gateway:stop()
  if self.front then
    self.front:stop()
  end
  self.control:send('{"call":"quit"}\n')
  self.control:close()
  self.process:close()
end

for _, name in ipairs({ "reset", "configure", "chaos", "most_open" }) do
  Gateway[name] = function(self, argument)
    return self:call(name, argument)
  end
end

function Gateway:later(seconds, name, argument)
  self:call("later", { seconds = seconds, call = name, argument = argument })
end

function Gateway:script(...)
  self:call("script", { ... })
end

-- The requests since it was last asked: all, or those of one method.
function Gateway:requests(method)
  local chosen = {}
  for _, request in ipairs(self:call("requests")) do
    chosen[#chosen + 1] = (method or request.method) == request.method and request or nil
  end
  return chosen
end

function Gateway:create_container(database, id, partition_key)
  self:call(
    "create_container",
    { database = database, properties = { id = id, partitionKey = partition_key } }
  )
end

function Gateway:items(database, container)
  return self:call("items", { database = database, container = container })
end

function Gateway:put(database, container, item)
  self:call("put", { database = database, container = container, item = item })
end

return Gateway
