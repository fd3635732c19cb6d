-- One container's items. With the setting `stale_reads`, a read sees an item as it was before its
-- last change, unless its session token covers that change. With `content_path` a success names the
-- container's id, and with `tokenless_404` an absent item has no session token.
local bulk = require("spec.support.gateway.bulk")
local epk_of = require("spec.support.gateway.epk")
local feed = require("spec.support.gateway.feed")
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")
local mime = require("mime")
local patch = require("spec.support.gateway.patch")
local queries = require("spec.support.gateway.queries")
local Ranges = require("spec.support.gateway.ranges")
local sql = require("spec.support.gateway.sql")
local values = require("spec.support.gateway.values")

local Container = {}
Container.__index = Container

function Container.new(properties, settings)
  return setmetatable({
    properties = properties,
    settings = settings,
    slots = {},
    order = {},
    partitions = {},
    epks = {},
    results = {},
    lsn = 0,
    changes = {}, -- each slot, under the LSN of its last change
    rested = {},
    ranges = Ranges.new(),
  }, Container)
end

-- A key is the list of its parts, with an empty object for one that the item lacks.
function Container:key_of(item)
  local key = values.array()
  for level, path in ipairs(self.properties.partitionKey.paths) do
    local part = item
    for name in path:gmatch("[^/]+") do
      part = (type(part) == "table" and part or {})[name]
    end
    key[level] = part == nil and values.object() or part
  end
  return key
end

function Container:has_key(item, key)
  local own = self:key_of(item)
  return #own == 1 and #key == 1 and own[1] == key[1]
    or values.identity(own) == values.identity(key)
end

-- The name of a key's logical partition. Hash version 1 looks at only the start of a key.
function Container:partition(key)
  local is_short = self.properties.partitionKey.version ~= 2 and type(key[1]) == "string"
  local parts = {}
  for level, part in ipairs(key) do
    parts[level] = math.type(part) == "float" and math.tointeger(part) or part -- 1.0 is 1
  end
  return json.encode(is_short and { key[1]:sub(1, 100) } or parts)
end

function Container:epk(partition)
  self.epks[partition] = self.epks[partition] or epk_of(json.decode(partition))
  return self.epks[partition]
end

function Container:range_of(partition)
  local live = self.ranges.live
  return live[2] and self.ranges:of(self:epk(partition)) or live[1]
end

-- The range that a request names, unless it is gone. With `churn`, this is when ranges go.
function Container:named_range(request)
  local churn = self.settings.churn
  self.range_requests = (self.range_requests or 0) + 1
  if churn and self.range_requests % churn == 0 then
    self.ranges:churn()
  end
  return self.ranges:named(request.headers)
end

function Container:slot(key, id)
  local partition = self:partition(key)
  local name = partition .. "\0" .. id
  if not self.slots[name] then
    self.slots[name] = { partition = partition, lsn = 0, number = #self.order + 1 }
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
  self.changes[slot.lsn], self.changes[self.lsn] = nil, slot
  slot.item, slot.before, slot.lsn, slot.batch_end = item, slot.item, self.lsn, nil
end

function Container:put(item)
  self:change(self:slot(self:key_of(item), item.id), item)
end

function Container:seen_by(request, slot)
  if
    request
    and self.settings.stale_reads
    and Ranges.asked(request, self:range_of(slot.partition)) < slot.lsn
  then
    return slot.before
  end
  return slot.item
end

-- The items that a request sees, each with its slot's number and resource id.
function Container:entries(request, partition)
  local entries = {}
  for _, slot in ipairs(not partition and self.order or self.partitions[partition] or {}) do
    local item = self:seen_by(request, slot)
    slot.rid = slot.rid or mime.b64(("<i8i8"):pack(-1, slot.number)):gsub("/", "-")
    entries[#entries + 1] = item
      and { item = item, number = slot.number, rid = slot.rid, partition = slot.partition }
  end
  return entries
end

function Container:all()
  local items = {}
  for position, entry in ipairs(self:entries()) do
    items[position] = entry.item
  end
  return items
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
    if body.condition and not sql.matches(body.condition, item) then
      return 412
    end
    local applies, patched = pcall(patch, item, body.operations)
    return applies and 200 or 400, patched
  end
  return not self:has_key(body, key) and 400 or item and 200 or 201, body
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
  local before = self.lsn
  for position, operation in ipairs(operations) do
    if operation.operationType ~= "Read" then
      self:change(self:slot(key, operation.id), items[position] or nil)
    end
  end
  for slot in pairs(drafts) do
    slot.batch_end = slot.lsn > before and self.lsn or slot.batch_end
  end
  return { status = 200, body = results }
end

function Container:store(request, slot, key, item, status)
  if not self:has_key(item, key) then
    return http.refusal(400, "The partition key in the document differs from the header's", 1001)
  end
  self:change(slot, item)
  return {
    status = status,
    headers = { etag = item._etag },
    body = request.headers.prefer ~= "return=minimal" and item or nil,
  }
end

function Container:breaks_unique_key(slot, item)
  local policy = self.properties.uniqueKeyPolicy
  local field = policy and policy.uniqueKeys[1].paths[1]:sub(2)
  for _, other in ipairs(field and self.partitions[slot.partition] or {}) do
    if other ~= slot and other.item and other.item[field] == item[field] then
      return true
    end
  end
  return false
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
  if self:breaks_unique_key(slot, body) then
    return http.refusal(409, "Unique index constraint violation.")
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
  if body.condition and not sql.matches(body.condition, slot.item) then
    return http.refusal(412, "One of the specified pre-conditions is not met.")
  end
  return self:store(request, slot, key, patch(slot.item, body.operations), 200)
end

function Container:route(request, key, id)
  local body = json.decode(request.body)
  if key and #key ~= #self.properties.partitionKey.paths then
    return http.refusal(
      400,
      "The partition key has another number of parts than its definition",
      1001
    )
  elseif
    request.headers["x-ms-documentdb-isquery"]
    or request.headers["x-ms-cosmos-is-query-plan-request"]
  then
    return queries.answer(self, request, key, body)
  elseif request.method == "GET" and request.headers["a-im"] and not id then
    return feed(self, request, key)
  elseif request.headers["x-ms-cosmos-is-batch-request"] and not key then
    return bulk(self, request, body)
  end
  assert(key, "the partition key header is missing")
  return id and self:on_item(request, key, id, body) or self:post(request, key, body)
end

function Container:answer(request, id)
  local key = json.decode(request.headers["x-ms-documentdb-partitionkey"] or "")
  local range = key and self:range_of(self:partition(key))
    or self.ranges:named(request.headers)
    or self.ranges.live[1]
  local is_read = request.method == "GET" or request.headers["x-ms-documentdb-isquery"]
  if is_read and Ranges.asked(request, range) > self.lsn then
    return http.refusal(404, "The read session is not available for the input session token.", 1002)
  end
  local understood, reply = pcall(self.route, self, request, key, id)
  reply = understood and reply or http.refusal(400, reply)
  reply.headers = reply.headers or {}
  if reply.status ~= 404 or not self.settings.tokenless_404 then
    reply.headers["x-ms-session-token"] = ("%s:-1#%d"):format(range.id, self.lsn)
  end
  if reply.status < 300 and self.settings.content_path then
    reply.headers["x-ms-content-path"] = self.properties._rid
  end
  return reply
end

return Container
