-- The further reads that one page calls for.
local all = require("tributary.driver.all")

local READS_AT_ONCE = 8

---Calls `fn` for each element, side by side.
---@param call tributary.Call
---@param list any[]
---@param fn fun(element: any): any, tributary.Failure?
---@return any[]? results, tributary.Failure? failure the first
return function(call, list, fn)
  local results, first = {}, nil
  all.each(#list, call.blocking and 1 or READS_AT_ONCE, function(position)
    if not first then
      local result, failure = fn(list[position])
      results[position], first = result, first or failure
    end
  end, call)
  return not first and results or nil, first
end
