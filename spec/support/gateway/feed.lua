-- A container's change feed. Its etag is a quoted LSN. Settings:
--   empty_pages       a range gives a 200 with no rows before each of its others
--   scan_limit        a page covers at most so many changes, its neighbours' too, so it may be empty
--   oversized_pages   a page has so many rows more than were asked for
--   churn             every so many requests to a range, ranges split or merge
--   stale_reads       the last change is hidden, unless the session token covers it
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")
local queries = require("spec.support.gateway.queries")
local Ranges = require("spec.support.gateway.ranges")

local MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"

local function unix_time(date)
  local day, month, year, hour, min, sec =
    date:match("^%a%a%a, (%d%d) (%a%a%a) (%d%d%d%d) (%d%d):(%d%d):(%d%d) GMT$")
  assert(day, "If-Modified-Since is not a date")
  month = (MONTHS:find(month) + 2) / 3
  local function as_local(fields)
    fields.isdst = false
    return os.time(fields)
  end
  return as_local({ year = year, month = month, day = day, hour = hour, min = min, sec = sec })
    - as_local(os.date("!*t", 0))
end

-- The range that serves a request, and whether a slot is among the keys that it asks for.
local function scope_of(container, request, key)
  if key then
    local partition = container:partition(key)
    return container:range_of(partition),
      function(slot)
        return slot.partition == partition
      end
  end
  assert(request.headers["x-ms-documentdb-partitionkeyrangeid"], "a feed needs a range or a key")
  local range = container:named_range(request)
  if not range then
    return nil
  end
  local min, max = Ranges.bounds(request.headers, range)
  return range,
    function(slot)
      local epk = container:epk(slot.partition)
      return epk >= min and epk < max
    end
end

-- The items after the LSN `after`, as JSON, and the LSN that they reach. A batch stays whole.
local function next_rows(container, request, after, newest, is_wanted)
  local settings, rows = container.settings, {}
  local size = queries.page_size(request) + (settings.oversized_pages or 0)
  local last = math.min(newest, after + (settings.scan_limit or newest))
  local lsn, batch_end = after, after
  while lsn < batch_end or lsn < last and #rows < size do
    lsn = lsn + 1
    local slot = container.changes[lsn]
    if slot and slot.item and is_wanted(slot) then
      batch_end = slot.batch_end or lsn
      rows[#rows + 1] = ('%s,"_lsn":%d}'):format(json.encode(slot.item):sub(1, -2), batch_end)
    end
  end
  return rows, lsn
end

local function reply(container, lsn, rows)
  local page = '{"_rid":"%s","Documents":[%s],"_count":%d}'
  return {
    status = rows and 200 or 304,
    headers = { etag = ('"%d"'):format(lsn) },
    body = rows
      and page:format(container.properties._rid, table.concat(rows, ","), #rows):gsub("/", "\\/"),
  }
end

-- `key` is the list of its parts, or nil.
return function(container, request, key)
  local headers, settings = request.headers, container.settings
  assert(headers["a-im"]:lower() == "incremental feed", "A-IM is wrong")
  local range, is_in_scope = scope_of(container, request, key)
  if not range then
    return http.refusal(410, "The partition key range is gone.", 1002)
  end
  local since = headers["if-modified-since"] and unix_time(headers["if-modified-since"])
  assert(
    not (since and range.is_merged) or headers["x-ms-cosmos-sdk-supportedcapabilities"] == "3",
    "StartTime is not supported after a merge by this client"
  )

  local newest, etag = container.lsn, headers["if-none-match"] or '"0"'
  if settings.stale_reads and Ranges.asked(request, range) < newest then
    newest = newest - 1
  end
  local after = etag == "*" and newest
    or assert(tonumber(etag:match('^"(%d+)"$')), "the etag is invalid")
  local rows, reached = next_rows(container, request, after, newest, function(slot)
    return is_in_scope(slot) and (not since or slot.item._ts > since)
  end)
  if not rows[1] and reached >= newest then
    return reply(container, reached)
  end
  local asker = range.id .. (headers["x-ms-start-epk"] or "")
  container.rested[asker] = settings.empty_pages and not container.rested[asker]
  if container.rested[asker] then
    return reply(container, after, {})
  end
  return reply(container, reached, rows)
end
