-- The operations of a batch. Each takes what the container's own call does.
local check = require("tributary.support.check")
local patching = require("tributary.cosmos.patching")
local tables = require("tributary.support.tables")

---@class tributary.BatchOperation
---@field type string the service's word
---@field id string
---@field body? table
---@field if_match? string

local Operation = { __name = "tributary.batch.operation" }

local GUARD = { if_match = "string" }

---@param type string
---@param id string
---@param fields? table
---@return tributary.BatchOperation
local function operation(type, id, fields)
  check.argument(id, "string", "the item's id")
  return setmetatable(tables.merge(fields, { type = type, id = id }), Operation)
end

---@param type string
---@return fun(item: table): tributary.BatchOperation
local function with_item(type)
  return function(item)
    check.argument(item, "table", "item")
    check.argument(item.id, "string", "the item's id")
    return setmetatable({ type = type, id = item.id, body = item }, Operation)
  end
end

local batch = { create = with_item("Create"), upsert = with_item("Upsert") }

---@param item table
---@param options? { if_match?: string } the default is `item._etag`; "*" overwrites
---@return tributary.BatchOperation
function batch.replace(item, options)
  check.argument(item, "table", "item")
  local if_match = check.options(options, GUARD).if_match or item._etag
  if type(if_match) ~= "string" then
    check.misuse(
      'replace needs the etag that was read, as item._etag or if_match; if_match = "*" overwrites'
    )
  end
  return operation("Replace", item.id, { body = item, if_match = if_match })
end

---@param id string
---@param operations tributary.PatchOperation[]
---@param options? tributary.PatchOptions
---@return tributary.BatchOperation
function batch.patch(id, operations, options)
  return operation(
    "Patch",
    id,
    patching.describe(operations, check.options(options, patching.OPTIONS))
  )
end

---@param id string
---@param options? { if_match?: string }
---@return tributary.BatchOperation
function batch.delete(id, options)
  return operation("Delete", id, check.options(options, GUARD))
end

---@param id string
---@return tributary.BatchOperation
function batch.read(id)
  return operation("Read", id)
end

return batch
