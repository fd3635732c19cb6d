-- Puts a graph of tables back as it was, in place, so that references to them and their metatables
-- stay good.

---@param root any
---@return fun() undo
return function(root)
  local copies, waiting = {}, { root }
  while waiting[1] ~= nil do
    local node = table.remove(waiting)
    if type(node) == "table" and not copies[node] then
      local copy = {}
      for key, value in pairs(node) do
        copy[key], waiting[#waiting + 1] = value, type(value) == "table" and value or nil
      end
      copies[node] = copy
    end
  end

  return function()
    for node, copy in pairs(copies) do
      for key in pairs(node) do
        if copy[key] == nil then
          node[key] = nil
        end
      end
      for key, value in pairs(copy) do
        if not rawequal(node[key], value) then
          node[key] = value
        end
      end
    end
  end
end
