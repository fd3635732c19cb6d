-- Enough of the Cosmos query language for the specs: projections, TOP, WHERE and ORDER BY.
-- An undefined value is nil. What does not parse raises.
local json = require("spec.support.gateway.json")

local sql = {}

local Parser = {}
Parser.__index = Parser

function Parser:take(pattern)
  local token, after = self.text:match("^%s*(" .. pattern .. ")()", self.at)
  self.at = after or self.at
  return token
end

function Parser:keyword(word)
  local at = self.at
  if (self:take("[%a_]+") or ""):upper() == word then
    return true
  end
  self.at = at
  return false
end

function Parser:string()
  local quote = self:take("[\"']")
  if not quote then
    return nil
  end
  local start = self.at
  while self.text:sub(self.at, self.at) ~= quote do
    assert(self.at <= #self.text, "a string is not closed")
    self.at = self.at + (self.text:sub(self.at, self.at) == "\\" and 2 or 1)
  end
  self.at = self.at + 1
  return json.decode('"' .. self.text:sub(start, self.at - 2) .. '"')
end

-- Returns the path's function, and its last name.
function Parser:path()
  assert(self:take("[%a_]+"), "a value is expected")
  local steps = {}
  while true do
    if self:take("%.") then
      steps[#steps + 1] = assert(self:take("[%w_]+"))
    elseif self:take("%[") then
      steps[#steps + 1] = self:string() or tonumber(self:take("%d+")) + 1
      assert(self:take("%]"))
    else
      break
    end
  end
  return function(value)
    for _, step in ipairs(steps) do
      if type(value) ~= "table" then
        return nil
      end
      value = value[step]
    end
    return value
  end,
    steps[#steps]
end

function Parser:literal()
  local name = self:take("@[%w_]+")
  if name then
    assert(self.parameters[name] ~= nil, "a parameter is not given")
    return self.parameters[name]
  elseif self:keyword("FALSE") then
    return false
  end
  return self:keyword("TRUE")
    or self:keyword("NULL") and json.null
    or tonumber(self:take("%-?%d[%d.e+]*") or "")
    or self:string()
end

function Parser:operand()
  local is_test = self:keyword("IS_DEFINED")
  if self:take("%(") then
    local inner = self:expression()
    assert(self:take("%)"), "a bracket is not closed")
    return is_test and function(item)
      return inner(item) ~= nil
    end or inner
  end
  local value = self:literal()
  return value == nil and self:path() or function()
    return value
  end
end

-- The service keeps every number as a double.
local function compare(left, right)
  if type(left) == "number" then
    left, right = left + 0.0, right + 0.0
  end
  return left == right and "=" or type(left) == "boolean" and "!" or left < right and "<" or ">"
end

function Parser:comparison()
  local left, operator = self:operand(), self:take("[<>=!]=?")
  local right = operator and self:operand()
  return not operator and left
    or function(item)
      local a, b = left(item), right(item)
      if a == nil or type(a) ~= type(b) then
        return nil
      end
      local order = compare(a, b)
      return operator == "!=" and order ~= "=" or operator ~= "!=" and operator:find(order) ~= nil
    end
end

function Parser:conjunction()
  local left = self:comparison()
  local right = self:keyword("AND") and self:conjunction()
  return not right and left
    or function(item)
      return left(item) == true and right(item) == true
    end
end

function Parser:expression()
  local left = self:conjunction()
  local right = self:keyword("OR") and self:expression()
  return not right and left
    or function(item)
      return left(item) == true or right(item) == true
    end
end

-- Gives { top, fields, value, where, order, descending }. A patch's condition has no SELECT.
function sql.parse(text, parameters)
  local parser = setmetatable({ text = text, at = 1, parameters = parameters or {} }, Parser)
  local query = {}
  if parser:keyword("SELECT") then
    query.top = parser:keyword("TOP") and tonumber(parser:take("%d+"))
    query.value = parser:keyword("VALUE") and parser:path()
    if not query.value and not parser:take("%*") then
      query.fields = {}
      repeat
        local path, name = parser:path()
        query.fields[name] = path
      until not parser:take(",")
    end
  end
  assert(parser:keyword("FROM") and parser:take("%a+"), "FROM is expected")
  query.where = parser:keyword("WHERE") and parser:expression()
  query.order = parser:keyword("ORDER") and parser:keyword("BY") and parser:path()
  query.descending = parser:keyword("DESC")
  assert(text:find("^%s*$", parser.at), "syntax error near " .. text:sub(parser.at))
  return query
end

function sql.run(query, items)
  local rows = {}
  for _, item in ipairs(items) do
    rows[#rows + 1] = (not query.where or query.where(item) == true) and item or nil
  end
  if query.order then
    table.sort(rows, function(a, b)
      return compare(query.order(a), query.order(b)) == (query.descending and ">" or "<")
    end)
  end
  rows = table.move(rows, 1, math.min(#rows, query.top or #rows), 1, {})
  for position, item in ipairs(rows) do
    if query.value then
      rows[position] = query.value(item)
    elseif query.fields then
      rows[position] = {}
      for name, path in pairs(query.fields) do
        rows[position][name] = path(item)
      end
    end
  end
  return rows
end

return sql
