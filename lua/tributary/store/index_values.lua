-- What an index can hold: only what every provider, and every Lua, stores and compares alike.
local check = require("tributary.support.check")
local core = require("tributary.core")

---@alias tributary.IndexValue string|number|boolean

local index_values = { MAX_INDEXES = 8 }

local MAX_NAME_BYTES, MAX_STRING_BYTES = 64, 256
local EXACT_BELOW = 2 ^ 53

---Names are written into Cosmos queries, so no other character may pass.
---@param name any
---@return boolean
function index_values.is_name(name)
  return type(name) == "string" and #name <= MAX_NAME_BYTES and name:find("^[A-Za-z0-9_]+$") ~= nil
end

---@param name any
function index_values.check_name(name)
  if not index_values.is_name(name) then
    check.misuse("the name of an index is 1 to %d letters, digits and underscores", MAX_NAME_BYTES)
  end
end

---@param number number
---@return number? number, string? problem
local function normal_number(number)
  local double = number + 0.0
  if double ~= number or math.abs(double) == math.huge then
    return nil, "a number that is not finite, or that a double cannot hold"
  elseif double % 1 == 0 and math.abs(double) < EXACT_BELOW then
    return double == 0 and 0 or math.floor(double)
  end
  return double
end

---A whole number becomes an integer, since Cosmos cannot tell 5.0 from 5.
---@param value any
---@return tributary.IndexValue? value, string? problem what it is instead
function index_values.normal(value)
  local kind = type(value)
  if kind == "number" then
    return normal_number(value)
  elseif kind == "string" and #value > MAX_STRING_BYTES then
    return nil, ("a string of more than %d bytes"):format(MAX_STRING_BYTES)
  elseif kind == "string" and not core.is_utf8(value) then
    return nil, "a string that is not UTF-8"
  elseif kind == "string" or kind == "boolean" then
    return value
  end
  return nil, "a " .. check.kind_of(value)
end

return index_values
