-- A container's indexing policy and unique keys: as they are asked for, and where an existing one differs.
local check = require("tributary.support.check")
local core = require("tributary.core")
local tables = require("tributary.support.tables")

local policies = {}

---@param keys (string|string[])[]
---@return table policy as the service has it
local function unique_key_policy(keys)
  local unique_keys = core.json.array()
  check.list(keys, "any", "unique_keys")
  for position, key in ipairs(keys) do
    local paths = type(key) == "table" and key or { key }
    check.list(paths, "string", ("unique_keys[%d]"):format(position))
    unique_keys[position] = { paths = paths }
  end
  return { uniqueKeys = unique_keys }
end

---@param options { indexing_policy?: table, unique_keys?: table }
---@return table? members of the container's definition; nil if none is asked for
function policies.of(options)
  local members = {
    indexingPolicy = options.indexing_policy,
    uniqueKeyPolicy = options.unique_keys and unique_key_policy(options.unique_keys),
  }
  return next(members) and members or nil
end

---The service fills in defaults, such as an index's exclusion of `_etag`, and may reorder a list.
---@param found any
---@param wanted any
---@return boolean
local function includes(found, wanted)
  if type(wanted) ~= "table" then
    return found == wanted
  elseif type(found) ~= "table" then
    return next(wanted) == nil
  end
  for key, value in pairs(wanted) do
    local candidates = type(key) == "number" and found or { found[key] }
    local matches = tables.filter(candidates, function(candidate)
      return includes(candidate, value)
    end)
    if #matches == 0 and not includes(nil, value) then
      return false
    end
  end
  return true
end

---@param properties table an existing container's
---@param wanted table from `of`
---@return string[] names of the options that it does not follow
function policies.differences(properties, wanted)
  local names, keys, found = {}, wanted.uniqueKeyPolicy, properties.uniqueKeyPolicy
  if wanted.indexingPolicy and not includes(properties.indexingPolicy, wanted.indexingPolicy) then
    table.insert(names, "indexing_policy")
  end
  if keys and not (includes(found, keys) and includes(keys, found or {})) then
    table.insert(names, "unique_keys")
  end
  return names
end

return policies
