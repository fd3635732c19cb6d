local tables = {}

---Packs values with their count, so that nils survive.
---@param ... any
---@return { n: integer, [integer]: any }
function tables.pack(...)
  return { n = select("#", ...), ... }
end

tables.unpack = table.unpack or rawget(_G, "unpack")

---The values that `pack` was given.
---@param packed table
---@return any ...
function tables.spread(packed)
  return tables.unpack(packed, 1, packed.n)
end

---Calls `clean_up`, and then ends as the protected call did whose results follow.
---@param clean_up function?
---@param returned boolean
---@param ... any
---@return any ...
function tables.finally(clean_up, returned, ...)
  if clean_up then
    clean_up()
  end
  if not returned then
    error((...), 0)
  end
  return ...
end

---A new table with the entries of each, later ones winning. It takes nils.
---@param ... table?
---@return table
function tables.merge(...)
  local merged = {}
  for position = 1, select("#", ...) do
    for key, value in pairs(select(position, ...) or merged) do
      merged[key] = value
    end
  end
  return merged
end

---@param list any[]?
---@param value any
---@param field? string compares this field of each element
---@return any element
function tables.find(list, value, field)
  for _, element in ipairs(list or {}) do
    if (field and element[field] or not field and element) == value then
      return element
    end
  end
end

---@generic T
---@param list T[]?
---@param keeps fun(element: T, position: integer): any
---@return T[]
function tables.filter(list, keeps)
  local kept = {}
  for position, element in ipairs(list or {}) do
    if keeps(element, position) then
      kept[#kept + 1] = element
    end
  end
  return kept
end

---@param list any[]
---@return table<any, true>
function tables.set_of(list)
  local set = {}
  for _, element in ipairs(list) do
    set[element] = true
  end
  return set
end

---@generic T
---@param list T[]
---@param unwanted T[]
---@return T[]
function tables.without(list, unwanted)
  local set = tables.set_of(unwanted)
  return tables.filter(list, function(element)
    return not set[element]
  end)
end

---@generic K
---@param map table<K, any>
---@return K[]
function tables.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---Whether two trees of values are the same throughout.
---@param a any
---@param b any
---@return boolean
function tables.equal(a, b)
  if a == b or type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for key, value in pairs(a) do
    if not tables.equal(value, b[key]) then
      return false
    end
  end
  for key in pairs(b) do
    if a[key] == nil then
      return false
    end
  end
  return true
end

return tables
