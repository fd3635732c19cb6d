-- The items of one container.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local patching = require("tributary.cosmos.patching")
local query = require("tributary.cosmos.query")
local tables = require("tributary.support.tables")
local update = require("tributary.state.update")

---@alias tributary.PartitionKey string|number|boolean|lightuserdata

---@class tributary.Container
---@field database_id string
---@field id string
---@field link tributary.Link
---@field native tributary.core.Container
local Container = { __name = "tributary.container" }
Container.__index = Container

local READ_OPTIONS = Call.options({ session_token = "string" })
local GUARD_OPTIONS = Call.options({ if_match = "string" })
local PATCH_OPTIONS = Call.options({
  filter_predicate = "string",
  parameters = "table",
  if_match = "string",
  must_exist = "boolean",
})
local QUERY_OPTIONS = Call.options({
  partition_key = "any",
  cross_partition = "boolean",
  parameters = "table",
  page_size = "number",
  session_token = "string",
})

---@param link tributary.Link
---@param native tributary.core.Container
---@param database_id string
---@param id string
---@return tributary.Container
function Container.new(link, native, database_id, id)
  return setmetatable(
    { link = link, native = native, database_id = database_id, id = id },
    Container
  )
end

---@param key any
local function check_partition_key(key)
  local kind = type(key)
  if kind ~= "string" and kind ~= "number" and kind ~= "boolean" and key ~= core.json.null then
    check.misuse(
      "the partition key must be a string, a number, a boolean or json.null, not %s",
      kind
    )
  end
end

---@private
---@param operation string
---@param id string
---@param partition_key tributary.PartitionKey
---@param request table the rest of it
---@return tributary.core.Request
function Container:request(operation, id, partition_key, request)
  check.argument(id, "string", "the item's id")
  check_partition_key(partition_key)
  request.operation, request.container = operation, self.native
  request.id, request.partition_key = id, partition_key
  request.reading = operation ~= "delete_item" and "item" or nil
  return request
end

---@private
---@param call tributary.Call
---@param id string
---@param partition_key tributary.PartitionKey
---@param session_token string?
---@return table? item, string? message, tributary.Failure? failure
function Container:fetch(call, id, partition_key, session_token)
  local item, message, failure = self.link:send(
    call,
    self:request("read_item", id, partition_key, { session_token = session_token })
  )
  if item == nil then
    return nil, message, failure
  end
  return item or nil
end

---@private
---@param call tributary.Call
---@param operation string
---@param item table
---@param partition_key tributary.PartitionKey
---@param if_match string?
---@return table|false|nil stored, string? message, tributary.Failure? failure
function Container:store(call, operation, item, partition_key, if_match)
  check.argument(item, "table", "item")
  return self.link:send(
    call,
    self:request(operation, item.id, partition_key, { body = item, if_match = if_match })
  )
end

---For a write, an absent item is a failure like any other.
---@return table? item, string? message, tributary.Failure? failure
local function written(item, message, failure)
  if not item then
    return nil, message, failure
  end
  return item
end

---@param id string
---@param partition_key tributary.PartitionKey
---@param options? { session_token?: string }|tributary.CallOptions
---@return table? item, string? message, tributary.Failure? failure
function Container:read_item(id, partition_key, options)
  local call, given = Call.begin(options, READ_OPTIONS)
  return self:fetch(call, id, partition_key, given.session_token)
end

---@param item table
---@param partition_key tributary.PartitionKey
---@param options? tributary.CallOptions
---@return table? stored, string? message, tributary.Failure? failure
function Container:create_item(item, partition_key, options)
  return written(self:store(Call.begin(options), "create_item", item, partition_key))
end

---@param item table
---@param partition_key tributary.PartitionKey
---@param options? tributary.CallOptions
---@return table? stored, string? message, tributary.Failure? failure
function Container:upsert_item(item, partition_key, options)
  return written(self:store(Call.begin(options), "upsert_item", item, partition_key))
end

---@param item table
---@param partition_key tributary.PartitionKey
---@param options? { if_match?: string }|tributary.CallOptions the default is `item._etag`; "*" overwrites
---@return table? stored, string? message, tributary.Failure? failure
function Container:replace_item(item, partition_key, options)
  check.argument(item, "table", "item")
  local call, given = Call.begin(options, GUARD_OPTIONS)
  local if_match = given.if_match or item._etag
  if type(if_match) ~= "string" then
    check.misuse(
      'replace_item needs the etag that was read, as item._etag or if_match; if_match = "*" overwrites'
    )
  end
  return written(self:store(call, "replace_item", item, partition_key, if_match))
end

---@param id string
---@param partition_key tributary.PartitionKey
---@param options? { if_match?: string }|tributary.CallOptions
---@return integer? removed, string? message, tributary.Failure? failure
function Container:delete_item(id, partition_key, options)
  local call, given = Call.begin(options, GUARD_OPTIONS)
  local deleted, message, failure = self.link:send(
    call,
    self:request("delete_item", id, partition_key, { if_match = given.if_match })
  )
  if deleted == nil then
    return nil, message, failure
  end
  return deleted and 1 or 0
end

---Reads, calls `fn(item)`, and writes its result under the etag that was read. A lost race starts
---all three again.
---@param id string
---@param partition_key tributary.PartitionKey
---@param fn fun(item: table?): table|false|nil, string?
---@param options? { max_attempts?: integer }|tributary.CallOptions
---@return table|false|nil stored, string? message, tributary.Failure? failure
function Container:update_item(id, partition_key, fn, options)
  return update.run(fn, options, function(call)
    local item, message, failure = self:fetch(call, id, partition_key)
    if item and type(item._etag) ~= "string" then
      return failures.new(
        "unavailable",
        "the item came without its _etag, so it cannot be updated safely"
      )
    end
    return item, item and item._etag or message, failure
  end, function(call, item, etag)
    check.argument(item, "table", "the callback's result")
    if item.id ~= nil and item.id ~= id then
      return failures.new("argument", "the callback changed the item's id")
    end
    return self:store(
      call,
      etag and "replace_item" or "create_item",
      item.id and item or tables.merge(item, { id = id }),
      partition_key,
      etag
    )
  end)
end

---@class tributary.PatchOptions: tributary.CallOptions
---@field filter_predicate? string a whole clause: FROM c WHERE ...
---@field parameters? table<string, any>
---@field if_match? string
---@field must_exist? boolean

---@param id string
---@param partition_key tributary.PartitionKey
---@param operations tributary.PatchOperation[]
---@param options? tributary.PatchOptions
---@return table? item, string? message, tributary.Failure? failure
function Container:patch_item(id, partition_key, operations, options)
  check.list(operations, "tributary.patch.operation", "operations")
  local call, given = Call.begin(options, PATCH_OPTIONS)
  if given.parameters and not given.filter_predicate then
    check.misuse("parameters were given without a filter_predicate")
  end
  return patching.send(
    self.link,
    call,
    self:request("patch_item", id, partition_key, {
      operations = operations,
      filter_predicate = given.filter_predicate,
      parameters = given.parameters and query.parameter_list(given.parameters),
      if_match = given.if_match,
      must_exist = given.must_exist,
    })
  )
end

---@class tributary.QueryOptions: tributary.CallOptions
---@field partition_key? tributary.PartitionKey
---@field cross_partition? boolean
---@field parameters? table<string, any>
---@field page_size? integer
---@field session_token? string

---@param sql string
---@param options tributary.QueryOptions
---@return tributary.Cursor
function Container:query(sql, options)
  check.argument(sql, "string", "sql")
  local call, given = Call.begin(options, QUERY_OPTIONS)
  if (given.partition_key ~= nil) == (given.cross_partition == true) then
    check.misuse("a query needs either partition_key or cross_partition = true")
  elseif given.partition_key ~= nil then
    check_partition_key(given.partition_key)
  end
  check.optional(
    given.page_size ~= -1 and given.page_size or nil,
    "positive",
    "page_size, unless it is -1,"
  )

  -- Every page asks the same, whatever becomes of the caller's tables.
  local body, message, failure =
    core.json.encode({ query = sql, parameters = query.parameter_list(given.parameters) })
  if not body then
    return Cursor.new(function()
      return nil, message, failure
    end)
  end
  return Cursor.new(query.pages(self.link, call, {
    operation = "query",
    container = self.native,
    partition_key = given.partition_key,
    body = core.json.decode(body),
    page_size = given.page_size,
    session_token = given.session_token,
  }))
end

---The container's properties, as the service gives them.
---@param options? tributary.CallOptions
---@return table? properties, string? message, tributary.Failure? failure
function Container:read_properties(options)
  return written(
    self.link:send(
      Call.begin(options),
      { operation = "read_container", container = self.native, reading = "item" }
    )
  )
end

---What another process passes as `session_token` to read this client's writes.
---@return string?
function Container:session_token()
  return (self.native:session_token())
end

return Container
