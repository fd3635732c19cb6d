-- Checks on how the library is called. Misuse raises a string that blames the caller's line.
local core = require("tributary.core")

local getmetatable, next, type = getmetatable, next, type

local check = {}

local LIBRARY = debug.getinfo(1, "S").source:match("^(.*)support.check") or "\0"
local NO_OPTIONS = {}
local MAX_KEY_LEVELS = 3

---Raises at the first frame outside the library, however deep the check was made.
---@param format string
---@param ... string|number
function check.misuse(format, ...)
  local level = 2
  local frame = debug.getinfo(level, "S")
  while frame and (frame.what == "C" or frame.source:sub(1, #LIBRARY) == LIBRARY) do
    level = level + 1
    frame = debug.getinfo(level, "S")
  end
  error(core.printable(format:format(...)), level)
end

---The same for what a user's function did. It blames that function, since in nginx its caller may be on another stack.
---@param fn function
---@param text string
function check.misuse_by(fn, text)
  local where = debug.getinfo(fn, "S")
  error(("%s:%d: %s"):format(where.short_src, where.linedefined, text), 0)
end

---The name of one of our types, or else of Lua's.
---@param value any
---@return string
function check.kind_of(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and metatable.__name or type(value)
end

---@param value any
---@param kind string one of our types, "any", or a name in DESCRIPTIONS
---@return boolean
local function is(value, kind)
  if kind == "count" or kind == "positive" then
    return core.is_whole(value) and value >= (kind == "count" and 0 or 1) and value < 2 ^ 31
  elseif kind == "id" then
    return type(value) == "string" and #value >= 1 and #value <= 256 and core.is_utf8(value)
  elseif kind == "period" then
    return type(value) == "number" and value > 0 and value < math.huge
  elseif kind == "seconds" then
    return type(value) == "number" and value >= 0
  end
  return kind == "any" or check.kind_of(value) == kind
end

local DESCRIPTIONS = {
  count = "whole number from 0 to 2^31-1",
  id = "string of 1 to 256 bytes of UTF-8",
  period = "number of seconds above 0",
  positive = "whole number from 1 to 2^31-1",
  seconds = "number of seconds, 0 or more",
}

---A string is never shown, since it may be a secret.
---@param value any
---@param kind string
---@param name string
function check.argument(value, kind, name)
  if type(value) ~= kind and not is(value, kind) then
    local given = type(value) == "number" and DESCRIPTIONS[kind] and tostring(value)
      or check.kind_of(value)
    if kind == "id" and type(value) == "string" then
      given = core.is_utf8(value) and ("one of %d bytes"):format(#value) or "other bytes"
    end
    check.misuse("%s must be a %s, not %s", name, DESCRIPTIONS[kind] or kind, given)
  end
end

---@param value any
---@param kind string
---@param name string
function check.optional(value, kind, name)
  if value ~= nil then
    check.argument(value, kind, name)
  end
end

---@param list any
---@param kind string of each element
---@param name string
function check.list(list, kind, name)
  check.argument(list, "table", name)
  local count = 0
  for _ in pairs(list) do
    count = count + 1
    check.argument(list[count], kind, ("%s[%d]"):format(name, count))
  end
end

---@param headers table
---@return table<string, string> copy
function check.headers(headers)
  local copy = {}
  for name, value in pairs(headers) do
    check.argument(name, "string", "a header's name")
    check.argument(value, "string", "a header's value")
    copy[name] = value
  end
  return copy
end

---@param part any
local function check_key_part(part)
  local kind = type(part)
  if
    kind ~= "string"
    and kind ~= "number"
    and kind ~= "boolean"
    and part ~= core.json.null
    and part ~= core.no_key
  then
    check.misuse(
      "the partition key must be a string, a number, a boolean, json.null, no_key or a list of those, not %s",
      kind
    )
  end
end

---Checks that a hierarchical key, or its paths, are a list of 1 to 3.
---@param list table
---@param name string
function check.key_levels(list, name)
  local count = 0
  for _ in pairs(list) do
    count = count + 1
  end
  if count < 1 or count > MAX_KEY_LEVELS or count ~= #list then
    check.misuse("%s must be a list of 1 to %d, if it is a table", name, MAX_KEY_LEVELS)
  end
end

---@param key any
function check.partition_key(key)
  if type(key) ~= "table" then
    check_key_part(key)
    return
  end
  check.key_levels(key, "the partition key")
  for level = 1, #key do
    check_key_part(key[level])
  end
end

---@param name any
---@param kinds table<string, any>
---@param noun? string the default is "option"
function check.unknown_name(name, kinds, noun)
  local names = {}
  for known in pairs(kinds) do
    names[#names + 1] = known
  end
  table.sort(names)
  noun = noun or "option"
  check.misuse(
    "unknown %s '%s'; the %ss are %s",
    noun,
    tostring(name),
    noun,
    table.concat(names, ", ")
  )
end

---@param options any
---@param kinds table<string, string> the kind of each option
---@return table options never nil, and not to be changed
function check.options(options, kinds)
  if options == nil then
    return NO_OPTIONS
  end
  check.argument(options, "table", "options")
  for name, value in next, options do
    local kind = kinds[name]
    if type(value) ~= kind then
      check.argument(value, kind or check.unknown_name(name, kinds), name)
    end
  end
  return options
end

return check
