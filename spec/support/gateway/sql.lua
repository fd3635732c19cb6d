-- Parses enough of the Cosmos query language for the specs. What does not parse raises.
-- An expression becomes a function of a scope, which has each alias's value, the item's `rid`, and
-- for an aggregate the `group` of scopes. An undefined value is nil.
local functions = require("spec.support.gateway.functions")
local json = require("spec.support.gateway.json")
local values = require("spec.support.gateway.values")

local sql = {}

local Parser = {}
Parser.__index = Parser

function Parser:take(pattern)
  local token, after = self.text:match("^%s*(" .. pattern .. ")()", self.at)
  self.at = after or self.at
  return token
end

function Parser:expect(pattern)
  return self:take(pattern) or error("syntax error near " .. self.text:sub(self.at), 0)
end

function Parser:keyword(word)
  local at = self.at
  if (self:take("[%w_]+") or ""):upper() == word then
    return true
  end
  self.at = at
  return false
end

function Parser:list(rule)
  local list = {}
  repeat
    list[#list + 1] = rule(self)
  until not self:take(",")
  return list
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

function Parser:path(alias)
  local steps = {}
  while true do
    if self:take("%.") then
      steps[#steps + 1] = self:expect("[%w_]+")
    elseif self:take("%[") then
      steps[#steps + 1] = self:string() or tonumber(self:expect("%d+")) + 1
      self:expect("%]")
    else
      break
    end
  end
  return function(scope)
    local value = scope.aliases[alias]
    for _, step in ipairs(steps) do
      if type(value) ~= "table" then
        return nil
      end
      value = step == "_rid" and scope.rid or value[step]
    end
    return value
  end
end

function Parser:call(name)
  local argument = self:expression()
  self:expect("%)")
  local aggregate = functions.aggregate[name]
  if not aggregate then
    local scalar = assert(functions.scalar[name], name .. " is not a function")
    return function(scope)
      return scalar(argument(scope))
    end
  end
  self.aggregates = self.aggregates + 1
  return function(scope)
    local list = {}
    for _, member in ipairs(scope.group) do
      list[#list + 1] = argument(member)
    end
    return aggregate(list)
  end
end

function Parser:array()
  local elements = self:list(self.expression)
  self:expect("%]")
  return function(scope)
    local array = values.array()
    for _, element in ipairs(elements) do
      array[#array + 1] = element(scope)
    end
    return array
  end
end

local function object_of(members)
  return function(scope)
    local object = values.object()
    for _, member in ipairs(members) do
      object[member.name] = member.value(scope)
    end
    return object
  end
end

function Parser:member()
  local name = self:string() or self:expect("[%w_]+")
  self:expect(":")
  return { name = name, value = self:expression() }
end

function Parser:operand()
  if self:take("%[") then
    return self:array()
  elseif self:take("{") then
    return object_of(self:list(self.member)), self:expect("}")
  elseif self:take("%(") then
    return self:expression(), self:expect("%)")
  end
  local value = self:literal()
  if value ~= nil then
    return function()
      return value
    end
  end
  local name = assert(self:take("[%a_][%w_]*"), "a value is expected")
  return self:take("%(") and self:call(name:upper()) or self:path(name)
end

local SIGNS = { [-1] = "<", [0] = "=", ">" }

function Parser:comparison()
  local left, operator = self:operand(), self:take("[<>=!]=?")
  local right = operator and self:operand()
  return not operator and left
    or function(scope)
      local a, b = left(scope), right(scope)
      if a == nil or values.kind(a) ~= values.kind(b) then
        return nil
      end
      local sign = SIGNS[values.compare(a, b)]
      return operator == "!=" and sign ~= "=" or operator ~= "!=" and operator:find(sign) ~= nil
    end
end

function Parser:negation()
  local inner = self:keyword("NOT") and self:negation()
  return not inner and self:comparison()
    or function(scope)
      local value = inner(scope)
      if type(value) == "boolean" then
        return not value
      end
    end
end

-- The logic has three values: one side that is `decisive` decides, and else undefined spreads.
local function either(left, right, decisive)
  return function(scope)
    local a, b = left(scope), right(scope)
    if a == decisive or b == decisive then
      return decisive
    elseif type(a) == "boolean" and type(b) == "boolean" then
      return not decisive
    end
  end
end

function Parser:conjunction()
  local left = self:negation()
  return self:keyword("AND") and either(left, self:conjunction(), false) or left
end

function Parser:expression()
  local left = self:conjunction()
  return self:keyword("OR") and either(left, self:expression(), true) or left
end

-- An expression with its text, for the planner.
function Parser:term()
  local start, aggregates = self.at, self.aggregates
  local value = self:expression()
  return {
    value = value,
    text = self.text:sub(start, self.at - 1):match("^%s*(.-)%s*$"),
    has_aggregate = self.aggregates > aggregates,
  }
end

function Parser:column()
  local column = self:term()
  column.name = self:keyword("AS") and self:expect("[%w_]+")
    or column.text:match('^[%a_].*%["([^"]*)"%]$')
    or column.text:find("^[%a_]") and column.text:match("[%w_]+$")
  if not column.name then
    self.unnamed = self.unnamed + 1
    column.name = "$" .. self.unnamed
  end
  return column
end

function Parser:sort_column()
  local column = self:term()
  column.descending = not self:keyword("ASC") and self:keyword("DESC")
  return column
end

function Parser:count()
  return assert(math.tointeger(self:literal()), "a count is expected")
end

function Parser:selection(query)
  query.distinct = self:keyword("DISTINCT")
  query.top = self:keyword("TOP") and self:count()
  if self:keyword("VALUE") then
    query.value = self:term()
    query.select = query.value.value
  elseif not self:take("%*") then
    query.columns = self:list(self.column)
    query.select = object_of(query.columns)
  end
  query.has_aggregate = self.aggregates > 0
end

-- Gives { distinct, top, value or columns, select, has_aggregate, alias, join, from, where, groups,
-- order, offset, limit }. A patch's condition has no SELECT.
function sql.parse(text, parameters)
  local parser = setmetatable(
    { text = text, at = 1, parameters = parameters or {}, aggregates = 0, unnamed = 0 },
    Parser
  )
  local query = {}
  if parser:keyword("SELECT") then
    parser:selection(query)
  end
  local from = parser.at
  query.alias = assert(parser:keyword("FROM") and parser:take("%a+"), "FROM is expected")
  query.join = parser:keyword("JOIN")
    and { alias = parser:expect("%a+"), array = parser:keyword("IN") and parser:expression() }
  query.from = text:sub(from, parser.at - 1)
  query.where = parser:keyword("WHERE") and parser:term()
  query.groups = parser:keyword("GROUP") and parser:keyword("BY") and parser:list(parser.term)
  query.order = parser:keyword("ORDER") and parser:keyword("BY") and parser:list(parser.sort_column)
  query.offset = parser:keyword("OFFSET") and parser:count()
  query.limit = query.offset and assert(parser:keyword("LIMIT")) and parser:count()
  assert(text:find("^%s*$", parser.at), "syntax error near " .. text:sub(parser.at))
  return query
end

-- Whether an item meets a patch's condition.
function sql.matches(condition, item)
  local query = sql.parse(condition)
  return query.where.value({ aliases = { [query.alias] = item } }) == true
end

return sql
