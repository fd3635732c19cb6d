-- The query language's built-in functions.
local values = require("spec.support.gateway.values")

local functions = { scalar = { ABS = math.abs }, aggregate = {} }

for name, kinds in pairs({
  IS_DEFINED = "null boolean number string array object",
  IS_PRIMITIVE = "null boolean number string",
  IS_NULL = "null",
  IS_BOOL = "boolean",
  IS_NUMBER = "number",
  IS_STRING = "string",
  IS_ARRAY = "array",
  IS_OBJECT = "object",
}) do
  functions.scalar[name] = function(value)
    return kinds:find(values.kind(value)) ~= nil
  end
end

-- Each of these takes the list of a group's defined values.
function functions.aggregate.COUNT(list)
  return #list
end

function functions.aggregate.SUM(list)
  local sum = 0
  for _, value in ipairs(list) do
    if type(value) ~= "number" then
      return nil
    end
    sum = sum + value
  end
  return sum
end

function functions.aggregate.AVG(list)
  local sum = #list > 0 and functions.aggregate.SUM(list) or nil
  return sum and sum / #list
end

for name, wanted in pairs({ MIN = -1, MAX = 1 }) do
  functions.aggregate[name] = function(list)
    local best = list[1]
    for _, value in ipairs(list) do
      if type(value) == "table" and values.kind(value) ~= "null" then
        return nil
      elseif values.compare(value, best) == wanted then
        best = value
      end
    end
    return best
  end
end

functions.aggregate.MAKELIST = values.array

return functions
