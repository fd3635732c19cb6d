-- How the service orders and compares JSON values. An undefined value is nil.
local json = require("spec.support.gateway.json")

local values = {}

local RANKS =
  { undefined = 1, null = 2, boolean = 3, number = 4, string = 5, array = 6, object = 7 }
local OBJECT, ARRAY = { __jsontype = "object" }, { __jsontype = "array" }

function values.object(fields)
  return setmetatable(fields or {}, OBJECT)
end

function values.array(elements)
  return setmetatable(elements or {}, ARRAY)
end

function values.kind(value)
  if value == nil or value == json.null then
    return value and "null" or "undefined"
  end
  return type(value) ~= "table" and type(value) or json.is_array(value) and "array" or "object"
end

-- The same text for equal values. The service keeps every number as a double.
function values.identity(value)
  local kind = values.kind(value)
  if kind ~= "array" and kind ~= "object" then
    return kind == "number" and ("%a"):format(value + 0.0) or json.encode(value) .. kind
  end
  local parts = {}
  for name, member in pairs(value) do
    parts[#parts + 1] = json.encode(name) .. values.identity(member)
  end
  table.sort(parts)
  return kind .. "(" .. table.concat(parts, ",") .. ")"
end

local function utf16(text)
  return (
    text:gsub(utf8.charpattern, function(character)
      local point = utf8.codepoint(character)
      return point < 0x10000 and (">I2"):pack(point)
        or (">I2I2"):pack(0xD7C0 + math.floor(point / 0x400), 0xDC00 + point % 0x400)
    end)
  )
end

-- -1, 0 or 1.
function values.compare(left, right)
  local kind, other = values.kind(left), values.kind(right)
  if kind ~= other then
    left, right = RANKS[kind], RANKS[other]
  elseif kind == "number" then
    left, right = left + 0.0, right + 0.0
  elseif kind ~= "string" then
    left, right = values.identity(left), values.identity(right)
  elseif left:find("[\xF0-\xF4]") or right:find("[\xF0-\xF4]") then
    left, right = utf16(left), utf16(right)
  end
  return left == right and 0 or left < right and -1 or 1
end

return values
