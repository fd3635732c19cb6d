-- nginx's side of queries.lua: the plan, or a page of one of 8 ranges, whose rows interleave.
local ngx = package.loaded.ngx

local RANGES = 8
local ROW = '{"_rid":"%s","orderByItems":[{"item":%d}],"payload":{"id":"player-%d","name":"Player %d",'
  .. '"guild":"guild-%d","score":%d,"_rid":"%s","_etag":"\\"0000d986-0000-0000-0000-56f9e25b0000\\"",'
  .. '"_ts":1700000000}}'

local function row(score)
  local number = string.char(score % 256, math.floor(score / 256) % 256, math.floor(score / 65536))
  local rid = ngx.encode_base64("01234567" .. number .. "\0\0\0\0\0"):gsub("/", "-")
  return ROW:format(rid, score, score, score, score % 100, score, rid)
end

local function page(range, count, headers)
  local first = tonumber(headers["x-ms-continuation"] or 0)
  local stop, rows = math.min(first + headers["x-ms-max-item-count"], count / RANGES), {}
  for index = first, stop - 1 do
    rows[#rows + 1] = row(index * RANGES + range % RANGES)
  end
  ngx.header["x-ms-continuation"] = stop < count / RANGES and stop or nil
  return '{"_rid":"d9RzAJRFKgw=","Documents":[' .. table.concat(rows, ",") .. "]}"
end

return function(plan, count)
  ngx.req.read_body()
  local headers = ngx.req.get_headers()
  local range = tonumber(headers["x-ms-documentdb-partitionkeyrangeid"])
  local body = range and page(range, count, headers) or plan
  ngx.header.content_length = #body
  ngx.print(body)
end
