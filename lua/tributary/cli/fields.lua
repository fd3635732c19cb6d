-- The fields of a state, as the command line names them: /bag/0/count, or bag.0.count.
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local json = tributary.json

---@class tributary.cli.Edit
---@field path string as it was typed
---@field names string[]
---@field value any nil to remove the field
---@field only_checks boolean? that the field has the value

local fields = {}

---@param path string
---@return tributary.cli.Edit? edit, string? problem
function fields.parse_removal(path)
  local names, is_pointer = {}, path:sub(1, 1) == "/"
  local dotted = "." .. path:gsub("^%$%.?", ""):gsub("%[(%d+)%]", ".%1"):gsub("^%.", "")
  for name in is_pointer and path:gmatch("/([^/]*)") or dotted:gmatch("%.([^.]*)") do
    if name == "" and not is_pointer then
      return nil, ("'%s' is not a path, such as /bag/0/count or bag.0.count"):format(path)
    end
    names[#names + 1] = is_pointer and name:gsub("~1", "/"):gsub("~0", "~") or name
  end
  return { path = path, names = names }
end

---@param text string PATH=JSON
---@return tributary.cli.Edit? edit, string? problem
function fields.parse_setting(text)
  local path, written = text:match("^(.-)=(.*)$")
  if not path then
    return nil, "give PATH=JSON, such as /gold=100"
  end
  local edit, problem = fields.parse_removal(path)
  local value = json.decode(written)
  if not edit then
    return nil, problem
  elseif value == nil or not json.encode(value) then
    return nil,
      ("the value for %s is not JSON. Text needs double quotes, which the shell must keep"):format(
        path
      )
  end
  edit.value = value
  return edit
end

---@param text string PATH=JSON
---@return tributary.cli.Edit? edit, string? problem
function fields.parse_expectation(text)
  local edit, problem = fields.parse_setting(text)
  return edit and tables.merge(edit, { only_checks = true }), problem
end

---@param node table
---@param name string
---@return string|integer|nil key nil if a list has no such position
---@return boolean is_list
local function key_in(node, name)
  if node[1] == nil and (next(node) ~= nil or json.encode(node) ~= "[]") then
    return name, false
  end
  local position = name == "-" and #node or #name < 10 and name:find("^%d+$") and tonumber(name)
  return position and position <= #node and position + 1 or nil, true
end

---@param state any
---@param edit tributary.cli.Edit
---@return string? problem
function fields.apply(state, edit)
  local node, names = state, edit.names
  for depth, name in ipairs(names) do
    local key, is_list = nil, false
    if type(node) == "table" and node ~= json.null then
      key, is_list = key_in(node, name)
    end
    if key == nil or (node[key] == nil and (depth < #names or edit.value == nil)) then
      return ("%s: the state has no /%s. Names are case-sensitive, and lists count from 0"):format(
        edit.path,
        table.concat(names, "/", 1, depth)
      )
    elseif depth < #names then
      node = node[key]
    elseif edit.only_checks then
      return not tables.equal(node[key], edit.value)
          and edit.path .. " does not have the value that was expected"
        or nil
    elseif is_list and edit.value == nil then
      table.remove(json.array(node), key --[[@as integer]])
    else
      node[key] = (json.decode(assert(json.encode({ edit.value }))))[1] -- a copy, since an edit may be made again
    end
  end
end

return fields
