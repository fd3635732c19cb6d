-- nginx with canned Cosmos replies, over TLS. In database "bench", the container "bytes-N" has one snapshot
-- of N random bytes, and "escaped-N" the same with '/' written as "\/". "state-N" has a player of
-- N rows, as version 0. Writes are read and dropped.
local Nginx = require("spec.support.nginx")
local new_player = require("spec.support.player")
local shell = require("spec.support.shell")

local canned = {}

canned.STREAM = "SPRING.BANKING.ACCOUNT|SPRING.BANKING.ACCOUNTSTATE.V1|acc-1|" .. ("9F2C"):rep(16)

local DOCUMENT = '{"id":"%d","type":"snapshot","snapshotPartitionKey":"%s","brookName":"SPRING.BANKING.ACCOUNT",'
  .. '"projectionType":"SPRING.BANKING.ACCOUNTSTATE.V1","projectionId":"acc-1","reducersHash":"%s",'
  .. '"version":%d,"data":"%s","dataContentType":"application/json","dataSizeBytes":%d,'
  .. '"_rid":"d9RzAJRFKgwBAAAAAAAAAA==","_etag":"\\"0000d986-0000-0000-0000-56f9e25b0000\\"","_ts":1700000000}'

local SERVER = [[
  root $folder;
  default_type application/json;
  keepalive_requests 10000000;
  open_file_cache max=100;
  etag off;
  client_max_body_size 2m;
  client_body_buffer_size 2m;
  add_header etag '"0000d986-0000-0000-0000-56f9e25b0000"';
  add_header x-ms-session-token "0:-1#42";
  add_header x-ms-request-charge 1.05;
  add_header x-ms-activity-id 5b1e0c52-0000-4000-8000-00000000a11d;

  location = / { return 200 '{"id":"localhost","writableLocations":[],"readableLocations":[],"userConsistencyPolicy":{"defaultConsistencyLevel":"Session"}}'; }
  location ~ /colls/([^/]+)$ { return 200 '{"id":"$1","_rid":"d9RzAJRFKgw=","partitionKey":{"paths":["/snapshotPartitionKey"],"kind":"Hash","version":2}}'; }
  location ~ /(docs|replaced)$ {
    content_by_lua_block {
      ngx.req.read_body()
      ngx.req.clear_header("If-Match") -- or nginx would judge it
      local body = ngx.var.http_prefer and "" or '{"id":"1"}' -- the least that the SDK takes
      ngx.header.content_length = #body
      ngx.print(body)
    }
  }
  location ~ /colls/([^/]+)/docs/[01]$ {
    set $container $1;
    if ($request_method = PUT) { rewrite ^ /replaced last; }
    try_files /$container =404;
  }
]]

-- Gives the server, which also has `connection_string`.
function canned.start(sizes, player_rows)
  local folder = shell.folder()
  for _, size in ipairs(sizes) do
    local base64 = shell.check(shell.plain(("head -c %d /dev/urandom | base64 -w 0"):format(size)))
    for name, data in pairs({ bytes = base64, escaped = base64:gsub("/", "\\/") }) do
      shell.write(
        ("%s/%s-%d"):format(folder, name, size),
        DOCUMENT:format(1, canned.STREAM, canned.STREAM:sub(-64), 1, data, size)
      )
    end
  end
  for _, rows in ipairs(player_rows or {}) do
    local state = require("tributary").json.encode(new_player(rows))
    local data = require("mime").b64(state)
    shell.write(
      ("%s/state-%d"):format(folder, rows),
      DOCUMENT:format(0, canned.STREAM, canned.STREAM:sub(-64), 0, data, #state)
    )
  end
  local nginx = Nginx.start({
    listen = "ssl http2",
    server = Nginx.CERTIFICATE .. SERVER:gsub("%$folder", folder),
  })
  nginx.endpoint = "https://localhost:" .. nginx.port
  nginx.connection_string = require("spec.support.gateway").connection_string_for(nginx.endpoint)
  return nginx
end

return canned
