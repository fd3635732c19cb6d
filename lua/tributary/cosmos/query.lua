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

---@param next_page tributary.Pager
---@return tributary.Pager
local function without_repeats(next_page)
  local seen = {}
  return function()
    local page, message, failure = next_page()
    local fresh = {}
    for _, value in ipairs(page or {}) do
      local identity = type(value) == "number" and value or core.json.encode(value) or value
      if not seen[identity] then
        fresh[#fresh + 1], seen[identity] = value, true
      end
    end
    return page and fresh, message, failure
  end
end

---@param next_page tributary.Pager
---@return tributary.Pager
local function only_if_whole(next_page)
  return function()
    local whole
    while true do
      local page, message, failure = next_page()
      if not page then
        return not failure and whole or nil, message, failure
      elseif whole and page[1] ~= nil then
        return failures.fail(
          "bad_request",
          "the service answered in several pages, and an aggregate, GROUP BY or limited DISTINCT holds only within each: narrow the query, or select the values and add them up in Lua",
          { reason = "partial_results" }
        )
      end
      whole = page[1] ~= nil and page or whole
    end
  end
end

---The pages of a user's query, such that together they are its answer.
---@param sender tributary.Sender
---@param call tributary.Call
---@param request tributary.core.QueryRequest
---@return tributary.Pager
function query.answer(sender, call, request)
  local paging, pages = core.query_paging(request.body.query), query.pages(sender, call, request)
  if paging == "partial" then
    request.page_size = -1
    return only_if_whole(pages)
  end
  return paging == "repeat" and without_repeats(pages) or pages
end

return query
