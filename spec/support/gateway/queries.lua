-- A container's answers to queries. Settings:
--   empty_pages        a range gives an empty page before each of its others
--   scan_limit         an aggregate or a group covers at most so many items in one page
--   against_the_sort   ties come in the other direction
--   churn              every so many requests to a range, ranges split or merge
local epk_of = require("spec.support.gateway.epk")
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")
local plan = require("spec.support.gateway.plan")
local rows = require("spec.support.gateway.rows")
local sql = require("spec.support.gateway.sql")
local values = require("spec.support.gateway.values")

local queries = {}

local function page_of(container, documents, continuation)
  return {
    status = 200,
    headers = { ["x-ms-continuation"] = continuation },
    body = { _rid = container.properties._rid, Documents = documents, _count = #documents },
  }
end

function queries.page_size(request)
  local size = tonumber(request.headers["x-ms-max-item-count"] or 100)
  return size == -1 and 1000 or size
end

-- The key that a WHERE of the form `c.key = value`, or `c.key = value AND ...`, pins.
local function pinned_key(container, query, parameters)
  local paths, where = container.properties.partitionKey.paths, query.where and query.where.text
  local prefix = "^" .. query.alias .. paths[1]:gsub("/", "%%.") .. " = "
  local value = where and not paths[2] and not where:find(" OR ") and where:match(prefix .. "(%S+)")
  return value and { parameters[value] or json.decode((value:gsub("'", '"'))) } or nil
end

local function answer_plan(request, query, pinned)
  local made, needs = plan.make(query, pinned and epk_of(pinned))
  for feature in request.headers["x-ms-cosmos-supported-query-features"]:gmatch("%a+") do
    needs[feature] = nil
  end
  if next(needs) then
    return http.refusal(400, "The query has a feature that the client lacks: " .. next(needs))
  end
  return { status = 200, body = made }
end

local function next_parts(query, entries, token, limit)
  local chunk = {}
  for _, entry in ipairs(entries) do
    if entry.number > (token.number or 0) then
      if #chunk == limit then
        return rows.all(query, chunk), { number = chunk[limit].number }
      end
      chunk[#chunk + 1] = entry
    end
  end
  return rows.all(query, chunk)
end

local function next_rows(query, entries, token, size, against_the_sort)
  local taken, page = token.taken or 0, {}
  local left = (query.top or query.limit or math.huge) - taken
  assert((query.offset or 0) == 0, "a range is not asked for an OFFSET")
  for _, row in ipairs(rows.select(query, entries, against_the_sort)) do
    if #page == left then
      break
    elseif not token.after or rows.precedes(query, token.after, row.place, against_the_sort) then
      if #page == size then
        return rows.values(query, page), { after = page[size].place, taken = taken + size }
      end
      page[#page + 1] = row
    end
  end
  return rows.values(query, page)
end

local function to_hex(text)
  return (text:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

-- The token has the place of the last row, so it holds in a range's successors too.
local function answer_by_place(container, request, query, entries)
  local settings, text = container.settings, request.headers["x-ms-continuation"]
  local hex = text and assert(text:match("^%+RID:~(%x+)#/=$"), "The continuation is invalid.")
  local token = hex and json.decode(http.unescape(hex:gsub("..", "%%%0"))) or {}
  local documents, following
  if settings.empty_pages and not token.has_rested then
    documents, following, token.has_rested = values.array(), token, true
  elseif rows.combine(query) then
    local limit = math.min(settings.scan_limit or math.huge, queries.page_size(request))
    documents, following = next_parts(query, entries, token, limit)
  else
    documents, following =
      next_rows(query, entries, token, queries.page_size(request), settings.against_the_sort)
  end
  local continuation = following and ("+RID:~%s#/="):format(to_hex(json.encode(following)))
  return page_of(container, documents, continuation)
end

local function answer_range(container, request, query)
  local range = container:named_range(request)
  if not range then
    return http.refusal(410, "The partition key range is gone.", 1002)
  end
  local entries, min, max = {}, container.ranges.bounds(request.headers, range)
  for _, entry in ipairs(container:entries(request)) do
    local epk = container:epk(entry.partition)
    entries[#entries + 1] = epk >= min and epk < max and entry or nil
  end
  return answer_by_place(container, request, query, entries)
end

-- The gateway's own paging, which keeps the rows, and asks for a retry once after a split or merge.
local function answer_alone(container, request, query, partition)
  local token, ranges = request.headers["x-ms-continuation"], #container.ranges.history
  local page = token and assert(container.results[token], "The continuation is invalid.")
    or { rows = rows.all(query, container:entries(request, partition)), from = 1, ranges = ranges }
  if page.ranges ~= ranges then
    page.ranges = ranges
    return http.refusal(410, "The partition key range is gone.", 1002)
  end
  local last = math.min(page.from + queries.page_size(request) - 1, #page.rows)
  local following = { rows = page.rows, from = last + 1, ranges = ranges }
  token = last < #page.rows and json.encode({ token = tostring(following), range = "+/=" }) or nil
  if token then
    container.results[token] = following
  end
  return page_of(container, table.move(page.rows, page.from, last, 1, {}), token)
end

-- `key` is the list of its parts, or nil.
function queries.answer(container, request, key, body)
  local headers, parameters = request.headers, {}
  assert(headers["content-type"] == "application/query+json", "the content type is wrong")
  for _, parameter in ipairs(body.parameters or {}) do
    parameters[parameter.name] = parameter.value
  end
  local query = sql.parse(body.query, parameters)
  local pinned = not key and pinned_key(container, query, parameters) or nil
  if headers["x-ms-cosmos-is-query-plan-request"] then
    return answer_plan(request, query, pinned)
  elseif headers["x-ms-documentdb-partitionkeyrangeid"] then
    return answer_range(container, request, query)
  end

  key = key or pinned
  local made, needs = plan.make(query)
  if not key and next(needs) then
    local refusal =
      http.refusal(400, "This is a first chance exception, and you can safely ignore it.", 1004)
    refusal.body.additionalErrorInfo = json.encode(made)
    return refusal
  end
  local partition = key and container:partition(key)
  if container.settings.scan_limit and rows.combine(query) then
    return answer_by_place(container, request, query, container:entries(request, partition))
  end
  return answer_alone(container, request, query, partition)
end

return queries
