-- The operations of a patch. Paths are JSON Pointers, and are sent exactly as given.
local check = require("tributary.support.check")

---@class tributary.PatchOperation
---@field op string
---@field path string
---@field from? string
---@field value? any

local Operation = { __name = "tributary.patch.operation" }

---@param op string
---@param path string
---@param fields table
---@return tributary.PatchOperation
local function operation(op, path, fields)
  check.argument(path, "string", "path")
  fields.op, fields.path = op, path
  return setmetatable(fields, Operation)
end

---@param op string
---@return fun(path: string, value: any): tributary.PatchOperation
local function with_value(op)
  return function(path, value)
    if value == nil then
      check.misuse("%s needs a value: for null, give tributary.json.null", op)
    end
    return operation(op, path, { value = value })
  end
end

local patch = { add = with_value("add"), set = with_value("set"), replace = with_value("replace") }

---@param path string
---@param value number
---@return tributary.PatchOperation
function patch.increment(path, value)
  if check.kind_of(value) ~= "tributary.json.number" then
    check.argument(value, "number", "value")
  end
  return operation("increment", path, { value = value })
end

---@param path string
---@return tributary.PatchOperation
function patch.remove(path)
  return operation("remove", path, {})
end

---@param from string
---@param path string
---@return tributary.PatchOperation
function patch.move(from, path)
  check.argument(from, "string", "from")
  return operation("move", path, { from = from })
end

return patch
