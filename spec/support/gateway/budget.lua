-- The setting `budget = { requests, seconds, key }`: so many item requests in each window. With
-- `key`, it binds only that partition key.
local cqueues = require("cqueues")
local http = require("spec.support.gateway.http")

return function(request, budget)
  local key = request.headers["x-ms-documentdb-partitionkey"]
  if not budget or not key or (budget.key and key ~= '["' .. budget.key .. '"]') then
    return nil
  end
  local now = cqueues.monotime()
  local window = math.floor(now / budget.seconds)
  budget.spent, budget.window = (budget.window == window and budget.spent or 0) + 1, window
  if budget.spent > budget.requests then
    local refusal = http.refusal(429, "Request rate is large.", 3200)
    refusal.headers["x-ms-retry-after-ms"] = math.ceil(((window + 1) * budget.seconds - now) * 1000)
    return refusal
  end
end
