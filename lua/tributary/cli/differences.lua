-- What differs between two states, in lines that a support agent can check.
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local json = tributary.json

local MOST_LINES, LONGEST_VALUE = 60, 70
local NEAREST = { numbers = "nearest" }

---@param value any
---@return string
local function show(value)
  local text = assert(json.encode(value))
  if #text <= LONGEST_VALUE then
    return text
  end
  return ("%s... (%d bytes)"):format(
    text:sub(1, LONGEST_VALUE):gsub("[\192-\255][\128-\191]*$", ""),
    #text
  )
end

---@param value any
---@return "list"|"object"|nil
local function shape_of(value)
  if type(value) == "table" and value ~= json.null then
    return (value[1] ~= nil or (next(value) == nil and json.encode(value) == "[]")) and "list"
      or "object"
  end
end

---@param path string a JSON Pointer
---@param old any nil if it is absent
---@param new any the same
---@param lines string[]
local function compare(path, old, new, lines)
  local shape = shape_of(old)
  if shape == "object" and shape_of(new) == shape then
    for _, name in ipairs(tables.sorted_keys(tables.merge(old, new))) do
      compare(path .. "/" .. name:gsub("~", "~0"):gsub("/", "~1"), old[name], new[name], lines)
    end
  elseif shape == "list" and shape_of(new) == shape then
    -- The ends that both have are left out, so that one item more is one line, wherever it is.
    local first, old_last, new_last = 1, #old, #new
    while first <= math.min(old_last, new_last) and tables.equal(old[first], new[first]) do
      first = first + 1
    end
    while first <= math.min(old_last, new_last) and tables.equal(old[old_last], new[new_last]) do
      old_last, new_last = old_last - 1, new_last - 1
    end
    for position = first, math.max(old_last, new_last) do
      local old_item, new_item
      if position <= old_last then
        old_item = old[position]
      end
      if position <= new_last then
        new_item = new[position]
      end
      compare(("%s/%d"):format(path, position - 1), old_item, new_item, lines)
    end
  elseif old == nil or new == nil then
    lines[#lines + 1] = ("  %s: %s"):format(
      path,
      old == nil and "added " .. show(new) or "removed " .. show(old)
    )
  elseif old ~= new then
    lines[#lines + 1] = ("  %s: %s -> %s"):format(
      path == "" and "the state" or path,
      show(old),
      show(new)
    )
  end
end

---@param found tributary.Inspection
---@return string
local function sketch(found)
  return found.damage and "damaged" or found.bytes and ("%d bytes"):format(#found.bytes) or "none"
end

---@param old tributary.Inspection
---@param new tributary.Inspection
---@return string[] lines
return function(old, new)
  local lines = {}
  local old_state, new_state =
    json.decode(old.bytes or "", NEAREST), json.decode(new.bytes or "", NEAREST)
  if old_state ~= nil and new_state ~= nil then
    compare("", old_state, new_state, lines)
  elseif old.bytes ~= new.bytes then
    lines[1] = ("  the state: %s -> %s"):format(sketch(old), sketch(new))
  end
  local surplus = #lines - MOST_LINES
  if surplus > 0 then
    lines = { tables.unpack(lines, 1, MOST_LINES) }
    lines[#lines + 1] = ("  and %d more"):format(surplus)
  end
  if old.schema and new.schema and old.schema ~= new.schema then
    lines[#lines + 1] = ("  the schema: %d -> %d"):format(old.schema, new.schema)
  end
  return lines[1] and lines or { "  no field differs" }
end
