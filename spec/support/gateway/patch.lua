-- The service's patch operations, on a copy of an item. An invalid one raises.
local json = require("spec.support.gateway.json")

local function locate(item, path)
  assert(path:sub(1, 1) == "/", "the path is not a JSON Pointer")
  local parent, name
  for segment in path:gmatch("/([^/]*)") do
    parent = name and assert(parent[name], "the parent does not exist") or item
    name = segment:gsub("~1", "/"):gsub("~0", "~")
    if json.is_array(parent) then
      name = name == "-" and #parent + 1 or assert(tonumber(name), "not a position") + 1
      assert(name <= #parent + 1, "the position is past the end")
    end
  end
  return parent, name
end

local function take(item, path)
  local parent, name = locate(item, path)
  local value = parent[name]
  assert(value ~= nil, "the node to be removed is absent")
  if json.is_array(parent) then
    table.remove(parent, name)
  else
    parent[name] = nil
  end
  return value
end

local function apply(item, operation)
  local op, value = operation.op, operation.value
  if op == "remove" then
    return take(item, operation.path)
  elseif op == "move" then
    value = take(item, operation.from)
  end
  local parent, name = locate(item, operation.path)
  if op == "incr" then
    parent[name] = (parent[name] or 0) + value
  elseif (op == "add" or op == "move") and json.is_array(parent) then
    table.insert(parent, name, value)
  else
    assert(op == "add" or op == "set" or op == "move" or op == "replace", "unknown operation")
    assert(op ~= "replace" or parent[name] ~= nil, "the node to be replaced is absent")
    parent[name] = value
  end
end

return function(item, operations)
  assert(#operations >= 1 and #operations <= 10, "a patch has 1 to 10 operations")
  local patched = json.copy(item)
  for _, operation in ipairs(operations) do
    apply(patched, operation)
  end
  return patched
end
