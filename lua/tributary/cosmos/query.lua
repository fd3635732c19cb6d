-- Queries: their parameters, and their pages.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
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

---Gives each page as its request's `reading` asks. A page may be empty and not be the last.
---@param link tributary.Link
---@param call tributary.Call
---@param request tributary.core.Request
---@param retry? tributary.RetryPolicy
---@return fun(): table?, string?, tributary.Failure?
function query.replies(link, call, request, retry)
  local ended = false
  return function()
    if ended then
      return nil
    end
    local reply, continuation, failure = link:send(call:renew(), request, retry)
    if not reply then
      return nil, continuation, failure
    end
    ended, request.continuation = continuation == nil, continuation
    return reply
  end
end

---Gives the documents of each page.
---@param link tributary.Link
---@param call tributary.Call
---@param request tributary.core.Request
---@param retry? tributary.RetryPolicy
---@return tributary.Pager
function query.pages(link, call, request, retry)
  request.reading = "item"
  local next_reply = query.replies(link, call, request, retry)
  return function()
    local reply, message, failure = next_reply()
    if reply and type(reply.Documents) ~= "table" then
      return failures.new("unavailable", "the reply is not a page of query results")
    end
    return reply and reply.Documents, message, failure
  end
end

return query
