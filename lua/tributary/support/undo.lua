-- Puts a graph of tables back as it was, in place, so that references to them and their metatables
-- stay good.
local core = require("tributary.core")
local tables = require("tributary.support.tables")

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

---@param proxy table
---@return table
local function shown(proxy)
  local copy = {}
  for key, value in fields(proxy) do
    copy[key] = value
  end
  return copy
end

---@param chunks function[] from `core.list_fields`
---@return table<table, table> copies of each table
local function copies_from(chunks)
  local copies, node = {}, nil
  for _, chunk in ipairs(chunks) do
    local values = tables.pack(chunk())
    for position = 1, values.n, 2 do
      local key, value = values[position], values[position + 1]
      if key == nil then
        node, copies[value] = value, {}
      else
        copies[node][key] = value
      end
    end
  end
  return copies
end

---@param root any
---@return fun() undo
return function(root)
  local chunks = core.list_fields(root, shown)
  return function()
    for node, copy in pairs(copies_from(chunks)) do
      restore(node, copy)
    end
  end
end
