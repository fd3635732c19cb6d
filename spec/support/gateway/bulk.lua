-- A batch that is not atomic, for one range. It runs its operations last to first, since Cosmos
-- promises no order. The setting `results` has, by item id, a list of results to give in the
-- service's place; one with `apply` is given after doing the operation.
local budget = require("spec.support.gateway.budget")
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")

local function perform(container, range, operation, is_minimal)
  local key, body = json.decode(operation.partitionKey), operation.resourceBody
  assert(#key == #container.properties.partitionKey.paths, "a key has another number of parts")
  assert(container:range_of(container:partition(key)) == range, "a key is of another range")
  local wait = budget.spend(container.settings.budget, operation.partitionKey)
  if wait then
    return { statusCode = 429, subStatusCode = 3200, retryAfterMilliseconds = wait }
  end
  local slot, is_read =
    container:slot(key, operation.id or body.id), operation.operationType == "Read"
  local status, item = container:outcome(key, operation, slot.item)
  if status >= 400 or (item and container:breaks_unique_key(slot, item)) then
    return { statusCode = status >= 400 and status or 409, requestCharge = 1.25 }
  elseif not is_read then
    container:change(slot, item or nil)
  end
  return {
    statusCode = status,
    requestCharge = 1.25,
    eTag = item and item._etag or nil,
    resourceBody = (is_read or not is_minimal) and item or nil,
  }
end

return function(container, request, operations)
  local headers = request.headers
  assert(#operations >= 1 and #operations <= 100, "a batch has 1 to 100 operations")
  assert(headers["x-ms-cosmos-batch-atomic"]:lower() == "false", "an atomic batch needs a key")
  assert(headers["x-ms-cosmos-batch-continue-on-error"]:lower() == "true", "it must continue")
  assert(headers["x-ms-documentdb-partitionkeyrangeid"], "the range is missing")
  local range = container:named_range(request)
  if not range then
    return http.refusal(410, "The partition key range is gone.", 1002)
  elseif #request.body > 2 * 1024 * 1024 then
    return http.refusal(413, "The request is too large.")
  end
  local results, status = {}, 200
  for position = #operations, 1, -1 do
    local operation = operations[position]
    local result = table.remove((container.settings.results or {})[operation.id] or {}, 1)
    if not result or result.apply then
      -- A misplaced key is the client's bug. A 400 would hide it, since the client recovers.
      local is_sound, own =
        pcall(perform, container, range, operation, headers.prefer == "return=minimal")
      if not is_sound then
        return http.refusal(422, own)
      end
      result = result or own
    end
    results[position], status = result, result.statusCode >= 400 and 207 or status
  end
  return { status = status, body = results }
end
