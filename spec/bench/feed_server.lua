-- nginx's side of feed.lua: a page of one of 8 ranges, which share `count` snapshots of 600 bytes.
local ngx = package.loaded.ngx

local RANGES = 8
local STATE = '{"name":"Player %d","guild":"guild-%d","score":%d,"bag":["sword","shield","rope"]}'
local ROW = '{"id":"0","type":"snapshot","snapshotPartitionKey":"GAME.WORLD.PLAYER|GAME.WORLD.PLAYER.V1|p%d|",'
  .. '"brookName":"GAME.WORLD.PLAYER","projectionType":"GAME.WORLD.PLAYER.V1","projectionId":"p%d",'
  .. '"reducersHash":"","version":0,"data":"%s","dataContentType":"application\\/json","dataSizeBytes":%d,'
  .. '"_rid":"d9RzAJRFKgwBAAAAAAAAAA==","_self":"dbs\\/d9RzAA==\\/colls\\/d9RzAJRFKgw=\\/docs\\/d9RzAJRFKgwBAAAAAAAAAA==\\/",'
  .. '"_etag":"\\"0000d986-0000-0000-0000-56f9e25b0000\\"","_attachments":"attachments\\/","_ts":1700000000,"_lsn":%d}'

local function row(number, lsn)
  local state = STATE:format(number, number % 100, lsn)
  return ROW:format(number, number, ngx.encode_base64(state):gsub("/", "\\/"), #state, lsn)
end

return function(count)
  local headers, rows = ngx.req.get_headers(), {}
  local range = tonumber(headers["x-ms-documentdb-partitionkeyrangeid"]) % RANGES
  local after = tonumber((headers["if-none-match"] or "0"):match("%d+"))
  local last = math.min(after + headers["x-ms-max-item-count"], count / RANGES)
  ngx.header.etag = ('"%d"'):format(last)
  -- A session token has the range's latest LSN, which tells a client how far behind it is.
  ngx.var.session_token = ("%d:-1#%d"):format(range, count / RANGES)
  if last == after then
    ngx.status = ngx.HTTP_NOT_MODIFIED -- ngx.exit would drop the etag
    return ngx.send_headers()
  end
  for lsn = after + 1, last do
    rows[#rows + 1] = row(lsn * RANGES + range, lsn)
  end
  local body = '{"_rid":"d9RzAJRFKgw=","Documents":[' .. table.concat(rows, ",") .. "]}"
  ngx.header.content_length = #body
  ngx.print(body)
end
