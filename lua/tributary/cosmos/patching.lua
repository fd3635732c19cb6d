-- Sends a patch, and finds out which path is to blame when it is refused.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local query = require("tributary.cosmos.query")

local patching = {}

patching.OPTIONS =
  { filter_predicate = "string", parameters = "table", if_match = "string", must_exist = "boolean" }

---The request for a patch, without its address.
---@param operations tributary.PatchOperation[]
---@param given tributary.PatchOptions
---@return table
function patching.describe(operations, given)
  check.list(operations, "tributary.patch.operation", "operations")
  if given.parameters and not given.filter_predicate then
    check.misuse("parameters were given without a filter_predicate")
  end
  return {
    kind = "patch_item",
    operations = operations,
    filter_predicate = given.filter_predicate,
    parameters = given.parameters and query.parameter_list(given.parameters),
    if_match = given.if_match,
    must_exist = given.must_exist,
  }
end

---@param item table
---@param path string a JSON Pointer
---@return boolean
local function is_defined(item, path)
  local node = item
  for segment in path:gmatch("/([^/]*)") do
    if type(node) ~= "table" then
      return false
    end
    local child = node[segment:gsub("~1", "/"):gsub("~0", "~")]
    if child == nil and segment:find("^%d+$") then
      child = node[tonumber(segment) + 1]
    end
    node = child
  end
  return node ~= nil
end

---A 412 does not say which part of the condition failed, so the item is read to see.
---@param sender tributary.Sender
---@param call tributary.Call
---@param request tributary.core.PatchRequest
---@param guarded string[]
---@return string? paths
local function find_missing(sender, call, request, guarded)
  if not request.filter_predicate and not request.if_match and #guarded == 1 then
    return guarded[1]
  end
  local item = sender:send(call, {
    kind = "read_item",
    container = request.container,
    id = request.id,
    partition_key = request.partition_key,
  })
  local missing = {}
  for _, path in ipairs(item and guarded or {}) do
    missing[#missing + 1] = not is_defined(item, path) and path or nil
  end
  return missing[1] and table.concat(missing, ", ")
end

---@param sender tributary.Sender
---@param call tributary.Call
---@param request tributary.core.PatchRequest
---@return table? item, string? message, tributary.Failure? failure
function patching.send(sender, call, request)
  local described, guarded = {}, {}
  for position, operation in ipairs(request.operations) do
    described[position] = operation.op
      .. " "
      .. (operation.from and operation.from .. " to " or "")
      .. operation.path
    if request.must_exist and (operation.op == "set" or operation.op == "increment") then
      guarded[#guarded + 1] = operation.path
    end
  end

  local item, message, failure = sender:send(call, request)
  if not failure then
    return item
  elseif failure.code == "bad_request" then
    return failures.fail(
      "bad_request",
      ("the patch (%s) was refused: %s"):format(
        table.concat(described, ", "),
        failures.text(failure)
      ),
      failure
    )
  end
  local missing = failure.code == "precondition_failed"
    and guarded[1]
    and find_missing(sender, call, request, guarded)
  if missing then
    return failures.fail(
      "bad_request",
      "nothing was changed, since the item has no " .. missing .. " (paths are case-sensitive)",
      failure
    )
  end
  return nil, message, failure
end

return patching
