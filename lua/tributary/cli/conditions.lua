-- The conditions of `find`, as a command line has them.
local index_values = require("tributary.store.index_values")
local tributary = require("tributary")

---@class tributary.cli.Condition
---@field name string
---@field bound string? nil for equality
---@field value tributary.IndexValue

local conditions = {}

local BOUNDS = { [">"] = "above", [">="] = "at_least", ["<"] = "below", ["<="] = "at_most" }
local SCALARS = { string = true, number = true, boolean = true }

---@param text string
---@return string? name, string? problem
function conditions.parse_name(text)
  return index_values.is_name(text) and text or nil,
    "the name of an index is letters, digits and underscores"
end

---Such as .5, +1, 007 and 1,000.
---@param text string
---@return boolean
local function looks_like_a_number(text)
  return text:find("%d") ~= nil and tonumber((text:gsub(",", ""))) ~= nil
end

---A value is a JSON number, boolean or string; or else it is the text itself, unless that is more
---likely a mistake, which would match nothing.
---@param text string
---@return tributary.cli.Condition? condition, string? problem
function conditions.parse(text)
  local name, operator, typed = text:match("^([^<>=]*)([<>]?=?)(.*)$")
  if not index_values.is_name(name) or operator == "" or typed:find("^[<>=]") or typed == "" then
    return nil, "a condition is the name of an index, one of = > >= < <=, and a value"
  end
  local value = tributary.json.decode(typed, { numbers = "nearest" })
  if not SCALARS[type(value)] and looks_like_a_number(typed) then
    return nil, "write a number as JSON does, such as 0.5 or 1000, or a string in double quotes"
  elseif not SCALARS[type(value)] then
    value = typed
  elseif BOUNDS[operator] and type(value) == "boolean" then
    return nil, "true and false have no order"
  end
  return { name = name, bound = BOUNDS[operator], value = value }
end

---@param list tributary.cli.Condition[]
---@return table? where, string? problem
function conditions.combine(list)
  local where = {}
  for _, condition in ipairs(list) do
    local name, bound = condition.name, condition.bound
    local earlier = where[name]
    if earlier ~= nil and not (bound and type(earlier) == "table" and not earlier[bound]) then
      return nil, ("%s has two conditions, and only different bounds go together"):format(name)
    elseif bound then
      where[name] = earlier or {}
      where[name][bound] = condition.value
    else
      where[name] = condition.value
    end
  end
  return where
end

return conditions
