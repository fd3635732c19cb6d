-- dkjson, which keeps integers, nulls and empty arrays.
local dkjson = require("dkjson")

local json = { null = dkjson.null, encode = dkjson.encode }

function json.decode(text)
  return (dkjson.decode(text, 1, dkjson.null))
end

function json.is_array(value)
  return (getmetatable(value) or {}).__jsontype == "array"
end

function json.copy(value)
  return json.decode(json.encode(value))
end

return json
