-- Puts a graph of tables back as it was, in place, so that references to them and their metatables
-- stay good.

---`pairs` as the JSON encoder has it: LuaJIT's own ignores `__pairs`.
---@param node table
local function fields(node)
  local metatable = debug.getmetatable(node)
  return (metatable and rawget(metatable, "__pairs") or pairs)(node)
end

---@param node table
---@param copy table
local function restore(node, copy)
  local added = {}
  for key in fields(node) do
    added[#added + 1] = copy[key] == nil and { key } or nil
  end
  for _, key in ipairs(added) do
    node[key[1]] = nil
  end
  for key, value in pairs(copy) do
    if not rawequal(node[key], value) then
      node[key] = value
    end
  end
end

---@param root any
---@return fun() undo
return function(root)
  local copies, waiting = {}, { root }
  while waiting[1] ~= nil do
    local node = table.remove(waiting)
    if type(node) == "table" and not copies[node] then
      local copy = {}
      for key, value in fields(node) do
        copy[key], waiting[#waiting + 1] = value, type(value) == "table" and value or nil
      end
      copies[node] = copy
    end
  end

  return function()
    for node, copy in pairs(copies) do
      restore(node, copy)
    end
  end
end
