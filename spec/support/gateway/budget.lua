-- The setting `budget = { requests, seconds, key }`: so many item requests in each window, where each
-- operation of a bulk request counts as one. With `key`, it binds only that partition key.
local cqueues = require("cqueues")
local http = require("spec.support.gateway.http")

local budget = {}

-- `key` is as its header has it. Gives the milliseconds to wait, if the budget is spent.
function budget.spend(terms, key)
  if not terms or not key or (terms.key and key ~= '["' .. terms.key .. '"]') then
    return nil
  end
  local now = cqueues.monotime()
  local window = math.floor(now / terms.seconds)
  terms.spent, terms.window = (terms.window == window and terms.spent or 0) + 1, window
  return terms.spent > terms.requests and math.ceil(((window + 1) * terms.seconds - now) * 1000)
    or nil
end

function budget.refuse(request, terms)
  local wait = budget.spend(terms, request.headers["x-ms-documentdb-partitionkey"])
  if wait then
    local refusal = http.refusal(429, "Request rate is large.", 3200)
    refusal.headers["x-ms-retry-after-ms"] = wait
    return refusal
  end
end

return budget
