-- Queries: their parameters, and their pages.
local check = require("tributary.support.check")
local core = require("tributary.core")
local tables = require("tributary.support.tables")

local query = {}

---From `{ ["@name"] = value }` to the list that the wire has.
---@param parameters table<string, any>?
---@return { name: string, value: any }[]
function query.parameter_list(parameters)
  for name in pairs(parameters or {}) do
    if type(name) ~= "string" or not name:find("^@.") then
      check.misuse('parameters are given as { ["@name"] = value }')
    end
  end
  local list = core.json.array()
  for position, name in ipairs(tables.sorted_keys(parameters or {})) do
    list[position] = { name = name, value = (parameters or {})[name] }
  end
  return list
end

---Gives the result of each request. A page may be empty and not be the last.
---@param sender tributary.Sender
---@param call tributary.Call
---@param request tributary.core.QueryRequest
---@param retry? tributary.RetryPolicy
---@return fun(): table?, string?, tributary.Failure?
function query.replies(sender, call, request, retry)
  local ended = false
  return function()
    if ended then
      return nil
    end
    local reply, message, failure = sender:send(call:renew(), request, retry)
    if reply then
      ended, request.continuation = reply.continuation == nil, reply.continuation
    end
    return reply, message, failure
  end
end

---Gives the values of each page.
---@param sender tributary.Sender
---@param call tributary.Call
---@param request tributary.core.QueryRequest
---@param retry? tributary.RetryPolicy
---@return tributary.Pager
function query.pages(sender, call, request, retry)
  local next_reply = query.replies(sender, call, request, retry)
  return function()
    local reply, message, failure = next_reply()
    return reply and reply.values, message, failure
  end
end

return query
