-- One container's items. With the setting `stale_reads`, a read sees an item as it was before its
-- last change, unless its session token covers that change. With `content_path` a success names the
-- container's id, and with `tokenless_404` an absent item has no session token.
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")
local patch = require("spec.support.gateway.patch")
local Ranges = require("spec.support.gateway.ranges")
local sql = require("spec.support.gateway.sql")

local Container = {}
Container.__index = Container

function Container.new(properties, settings)
  return setmetatable({
    properties = properties,
    settings = settings,
    slots = {},
    order = {},
    partitions = {},
    results = {},
    lsn = 0,
    ranges = Ranges.new(),
  }, Container)
end

function Container:key_of(item)
  return item[self.properties.partitionKey.paths[1]:sub(2)]
end

-- Hash version 1 looks at only the start of a key.
function Container:partition(key)
  local is_short = self.properties.partitionKey.version ~= 2 and type(key) == "string"
  return json.encode(is_short and key:sub(1, 100) or key)
end

function Container:slot(key, id)
  local partition = self:partition(key)
  local name = partition .. "\0" .. id
  if not self.slots[name] then
    self.slots[name] = { partition = partition, lsn = 0 }
    table.insert(self.order, self.slots[name])
    self.partitions[partition] = self.partitions[partition] or {}
    table.insert(self.partitions[partition], self.slots[name])
  end
  return self.slots[name]
end

function Container:change(slot, item)
  self.lsn = self.lsn + 1
  if item then
    item._etag, item._ts = ('"%08x-0000"'):format(self.lsn), os.time()
  end
  slot.item, slot.before, slot.lsn = item, slot.item, self.lsn
end

function Container:put(item)
  self:change(self:slot(self:key_of(item), item.id), item)
end

function Container:seen_by(request, slot)
  if
    request
    and self.settings.stale_reads
    and self.ranges:asked(request, slot.partition) < slot.lsn
  then
    return slot.before
  end
  return slot.item
end

function Container:all(request, partition)
  local items = {}
  for _, slot in ipairs(not partition and self.order or self.partitions[partition] or {}) do
    items[#items + 1] = self:seen_by(request, slot)
  end
  return items
end

function Container:query(request, key, body)
  local headers, parameters = request.headers, {}
  assert(headers["content-type"] == "application/query+json", "the content type is wrong")
  for _, parameter in ipairs(body.parameters) do
    parameters[parameter.name] = parameter.value
  end
  local query = sql.parse(body.query, parameters)
  if key == nil and (query.top or query.order) then
    return http.refusal(
      400,
      "This is a first chance exception, and you can safely ignore it.",
      1004
    )
  end
  local resumed = self.results[headers["x-ms-continuation"]]
  if resumed and resumed.stage ~= self.ranges.stage then
    resumed.stage = self.ranges.stage
    return http.refusal(410, "The partition key range is gone.", 1002)
  end

  local page = resumed
    or {
      rows = sql.run(query, self:all(request, key ~= nil and self:partition(key) or nil)),
      from = 1,
    }
  local size = tonumber(headers["x-ms-max-item-count"] or 100)
  local last = math.min(page.from + (size == -1 and 1000 or size) - 1, #page.rows)
  local continuation = last < #page.rows and json.encode({ token = tostring(page), range = "+/=" })
    or nil
  if continuation then
    self.results[continuation] =
      { rows = page.rows, from = last + 1, earlier = page, stage = self.ranges.stage }
  end
  local rows = table.move(page.rows, page.from, last, 1, {})
  return {
    status = 200,
    headers = { ["x-ms-continuation"] = continuation },
    body = { _rid = "", Documents = rows, _count = #rows },
  }
end

local function guard_status(slot, if_match)
  return not slot.item and 404 or if_match and if_match ~= slot.item._etag and 412 or nil
end

-- Gives the status, and the item that the operation leaves: false for none.
function Container:outcome(key, operation, item)
  local kind, body = operation.operationType, operation.resourceBody
  local refused = guard_status({ item = item }, operation.ifMatch)
  if kind == "Create" or kind == "Upsert" then
    refused = item and kind == "Create" and 409 or nil
  end
  if refused or kind == "Read" or kind == "Delete" then
    return refused or kind == "Read" and 200 or 204, kind == "Read" and item
  elseif kind == "Patch" then
    if body.condition and sql.parse(body.condition).where(item) ~= true then
      return 412
    end
    local applies, patched = pcall(patch, item, body.operations)
    return applies and 200 or 400, patched
  end
  return self:key_of(body) ~= key and 400 or item and 200 or 201, body
end

function Container:batch(key, operations)
  assert(#operations >= 1 and #operations <= 100, "a batch has 1 to 100 operations")
  local results, drafts, items = {}, {}, {}
  for position, operation in ipairs(operations) do
    local slot = self:slot(key, operation.id)
    local status, item =
      self:outcome(key, operation, drafts[slot] == nil and slot.item or drafts[slot] or nil)
    if status >= 400 then
      for other = 1, #operations do
        results[other] = { statusCode = other == position and status or 424 }
      end
      return { status = 207, body = results }
    end
    results[position], drafts[slot], items[position] =
      { statusCode = status, resourceBody = item or nil }, item, item
  end
  for position, operation in ipairs(operations) do
    if operation.operationType ~= "Read" then
      self:change(self:slot(key, operation.id), items[position] or nil)
    end
  end
  return { status = 200, body = results }
end

function Container:store(request, slot, key, item, status)
  if self:key_of(item) ~= key then
    return http.refusal(400, "The partition key in the document differs from the header's", 1001)
  end
  self:change(slot, item)
  return {
    status = status,
    headers = { etag = item._etag },
    body = request.headers.prefer ~= "return=minimal" and item or nil,
  }
end

function Container:post(request, key, body)
  if request.headers["x-ms-cosmos-is-batch-request"] then
    return self:batch(key, body)
  end
  assert(type(body.id) == "string", "the id must be a string")
  local slot = self:slot(key, body.id)
  if slot.item and not request.headers["x-ms-documentdb-is-upsert"] then
    return http.refusal(409, "Entity with the specified id already exists in the system.")
  end
  return self:store(request, slot, key, body, slot.item and 200 or 201)
end

function Container:on_item(request, key, id, body)
  local slot = self:slot(key, id)
  local item = self:seen_by(request, slot)
  if request.method == "GET" and item and item._etag == request.headers["if-none-match"] then
    return { status = 304, headers = { etag = item._etag } }
  elseif request.method == "GET" then
    return item and { status = 200, headers = { etag = item._etag }, body = item }
      or http.refusal(404, "Entity with the specified id does not exist in the system.")
  end
  local refused = guard_status(slot, request.headers["if-match"])
  if refused then
    return http.refusal(refused, "The item is missing, or its etag differs.")
  elseif request.method == "DELETE" then
    self:change(slot, nil)
    return { status = 204 }
  elseif request.method == "PUT" then
    return self:store(request, slot, key, body, 200)
  end
  assert(
    request.headers["content-type"] == "application/json-patch+json",
    "the content type is wrong"
  )
  if body.condition and sql.parse(body.condition).where(slot.item) ~= true then
    return http.refusal(412, "One of the specified pre-conditions is not met.")
  end
  return self:store(request, slot, key, patch(slot.item, body.operations), 200)
end

function Container:route(request, id)
  local header = request.headers["x-ms-documentdb-partitionkey"]
  local key, body = (json.decode(header or "[]"))[1], json.decode(request.body)
  if request.headers["x-ms-documentdb-isquery"] then
    return self:query(request, key, body)
  end
  assert(key ~= nil, "the partition key header is missing")
  return id and self:on_item(request, key, id, body) or self:post(request, key, body)
end

function Container:answer(request, id)
  local partition = (request.headers["x-ms-documentdb-partitionkey"] or '[""]'):sub(2, -2)
  local is_read = request.method == "GET" or request.headers["x-ms-documentdb-isquery"]
  if is_read and self.ranges:asked(request, partition) > self.lsn then
    return http.refusal(404, "The read session is not available for the input session token.", 1002)
  end
  local understood, reply = pcall(self.route, self, request, id)
  reply = understood and reply or http.refusal(400, reply)
  reply.headers = reply.headers or {}
  if reply.status ~= 404 or not self.settings.tokenless_404 then
    reply.headers["x-ms-session-token"] = ("%d:-1#%d"):format(self.ranges:of(partition), self.lsn)
  end
  if reply.status < 300 and self.settings.content_path then
    reply.headers["x-ms-content-path"] = self.properties._rid
  end
  return reply
end

return Container
