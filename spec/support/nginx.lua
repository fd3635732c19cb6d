-- A real nginx with its own prefix, on loopback.
local http = require("socket.http")
local shell = require("spec.support.shell")
local socket = require("socket")

local Nginx = {}
Nginx.__index = Nginx

local PASSED_ON =
  "PATH TMPDIR SSL_CERT_FILE FAKETIME_TIMESTAMP_FILE FAKETIME_NO_CACHE LUA_PATH LUA_CPATH LD_PRELOAD ASAN_OPTIONS UBSAN_OPTIONS TRIBUTARY_SPEC_KEY TRIBUTARY_SPEC_LUA TRIBUTARY_SPEC_HTTP TRIBUTARY_SPEC_HTTPS TRIBUTARY_SPEC_JIT_CPATH TRIBUTARY_SPEC_FAULTS TRIBUTARY_SPEC_OUTAGE"

local CONFIGURATION = [[
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
user $user;
pid nginx.pid;
error_log error.log info;
$environment
$main
events { worker_connections 4096; }
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  lua_package_cpath "$cpath";
  lua_ssl_protocols TLSv1.2 TLSv1.3;
  $http
  server {
    listen 127.0.0.1:$port $listen;
    $server
  }
}
]]

Nginx.CERTIFICATE = ("ssl_certificate $/trusted.pem; ssl_certificate_key $/trusted.key;"):gsub(
  "%$",
  os.getenv("TMPDIR")
)

function Nginx.free_port()
  local listener = assert(socket.bind("127.0.0.1", 0))
  local _, port = listener:getsockname()
  listener:close()
  return tonumber(port)
end

-- The directives that let cosockets reach a gateway by name, over verified TLS.
function Nginx.directives_for(gateway)
  return ("resolver 127.0.0.1:%d ipv6=off; lua_ssl_trusted_certificate %s/trusted.pem;"):format(
    gateway.ports.dns,
    os.getenv("TMPDIR")
  )
end

-- `parts` has the text of main, http, listen and server, and a `prefix` for the command.
function Nginx.prepare(parts)
  local self = setmetatable({ prefix = shell.folder(), port = Nginx.free_port() }, Nginx)
  local values = {
    user = shell.check(shell.plain('printf "%s %s" "$(id -un)" "$(id -gn)"')),
    environment = PASSED_ON:gsub("%S+", "env %0;"),
    cpath = os.getenv("TRIBUTARY_SPEC_JIT_CPATH"),
    port = self.port,
  }
  shell.write(self.prefix .. "/nginx.conf", (CONFIGURATION:gsub("%$(%a+)", function(name)
    return parts[name] or values[name] or ""
  end)))
  -- nginx never frees its own configuration.
  self.command = "ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0:detect_odr_violation=0 "
    .. (parts.prefix or "")
    .. shell.command("nginx", "-p", self.prefix, "-e", "error.log", "-c", "nginx.conf")
  return self
end

function Nginx.start(parts)
  local self = Nginx.prepare(parts)
  local output, status = shell.run(self.command)
  assert(status == 0, output .. self:log())
  return self
end

function Nginx:get(path)
  local body, status = http.request(("http://127.0.0.1:%d%s"):format(self.port, path))
  assert(status == 200, tostring(status) .. "\n" .. self:log())
  return body
end

-- The bodies of `count` requests, all sent before any reply is read.
function Nginx:get_together(path, count)
  local connections, bodies = {}, {}
  for position = 1, count do
    connections[position] = assert(socket.connect("127.0.0.1", self.port))
    connections[position]:settimeout(60)
    connections[position]:send(("GET %s HTTP/1.0\r\n\r\n"):format(path))
  end
  for position, connection in ipairs(connections) do
    bodies[position] = assert(connection:receive("*a")):match("\r\n\r\n(.*)")
    connection:close()
  end
  return bodies
end

function Nginx:log()
  return shell.read(self.prefix .. "/error.log")
end

function Nginx:stop(signal)
  shell.check(
    shell.plain(
      ("cd %s; until [ -s nginx.pid ]; do sleep 0.01; done; kill -%s $(cat nginx.pid); while [ -e nginx.pid ]; do sleep 0.01; done"):format(
        shell.quote(self.prefix),
        signal or "TERM"
      )
    )
  )
end

return Nginx
