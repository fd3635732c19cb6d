-- Layered settings, as .NET's IConfiguration has them: text values, under names without case.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local fold = require("tributary.support.text").fold
local sources = require("tributary.hosting.sources")
local tables = require("tributary.support.tables")

---@class tributary.Configuration
---@field _settings tributary.Setting[] later ones win
---@field _section string? its whole name, if it is a section
local Configuration = { __name = "tributary.configuration" }
Configuration.__index = Configuration

---@param ... table tables, files and the environment; later ones win
---@return tributary.Configuration? configuration, string? message, tributary.Failure? failure
local function new(...)
  local all = {}
  for position = 1, select("#", ...) do
    local settings, message, failure = sources.read((select(position, ...)))
    if not settings then
      return nil, message, failure
    end
    for _, setting in ipairs(settings) do
      all[#all + 1] = setting
    end
  end
  local given = { ... }
  local section = #given == 1 and getmetatable(given[1]) == Configuration and given[1]._section
    or nil
  return (setmetatable({ _settings = all, _section = section }, Configuration))
end

---@param setting tributary.Setting
---@param problem string
---@return nil, string message, tributary.Failure failure
local function refuse(setting, problem)
  return failures.fail(
    "configuration",
    ("'%s' in %s %s"):format(setting.name, setting.origin.name, problem)
  )
end

local NOT_UTF8 = "is not UTF-8 text: save its source as UTF-8"

---@param name string such as "A:B"
---@return string? value, string? message, tributary.Failure? failure
function Configuration:get(name)
  check.argument(name, "string", "name")
  local wanted = fold(name)
  local found = tables.filter(self._settings, function(setting)
    return fold(setting.name) == wanted
  end)
  local last = found[#found]
  for _, setting in ipairs(found) do
    if setting.origin == last.origin and setting.value ~= last.value then
      return refuse(last, ("is also given as '%s', with another value"):format(setting.name))
    end
  end
  if last and not core.is_utf8(last.value) then
    return refuse(last, NOT_UTF8)
  end
  return last and last.value
end

---What lies under `name`, which may be nothing.
---@param name string
---@return tributary.Configuration
function Configuration:section(name)
  check.argument(name, "string", "name")
  local prefix, settings = fold(name) .. ":", {}
  for _, setting in ipairs(self._settings) do
    if fold(setting.name:sub(1, #prefix)) == prefix then
      settings[#settings + 1] =
        { name = setting.name:sub(#prefix + 1), value = setting.value, origin = setting.origin }
    end
  end
  local section = self._section and self._section .. ":" .. name or name
  return setmetatable({ _settings = settings, _section = section }, Configuration)
end

---@param name string
---@return string? connection_string, string? message, tributary.Failure? failure
function Configuration:connection_string(name)
  check.argument(name, "string", "name")
  return self:get("ConnectionStrings:" .. name)
end

---@param name string
---@return string
local function option_form(name)
  return (fold(name):gsub("_", ""))
end

---@param setting tributary.Setting
---@param kind string
---@return string|integer|nil value, string? message, tributary.Failure? failure
local function convert(setting, kind)
  if setting.name:find(":", 1, true) then
    return refuse(setting, "is nested, and the option takes one value")
  elseif not core.is_utf8(setting.value) then
    return refuse(setting, NOT_UTF8)
  elseif kind == "string" then
    return setting.value
  end
  local number = tonumber(setting.value:gsub("%.0$", ""):match("^%s*([+-]?%d+)%s*$") or "")
  if not number or math.abs(number) >= 2 ^ 31 then
    return refuse(setting, "is not a whole number of 32 bits")
  end
  return number
end

---Sets each option of `target` that is named here, whatever the name's case and underscores. A
---value that does not fit raises.
---@param target table
---@param kinds table<string, "string"|"number">
---@return string[] warnings about names that are no option, and a section that is empty
function Configuration:_bind(target, kinds)
  local options, chosen, warnings, seen = {}, {}, {}, {}
  if self._section and not self._settings[1] then
    local text = "the configuration section '%s' is missing or empty, so the defaults are used"
    warnings[1] = text:format(self._section)
  end
  for option in pairs(kinds) do
    options[option_form(option)] = option
  end
  for _, setting in ipairs(self._settings) do
    local name = setting.name:match("^[^:]*")
    local form = option_form(name)
    local earlier = chosen[form]
    if
      earlier
      and earlier.origin == setting.origin
      and earlier.name ~= setting.name
      and earlier.value ~= setting.value
    then
      failures.throw(
        select(
          3,
          refuse(setting, ("is also given as '%s', with another value"):format(earlier.name))
        )
      )
    elseif options[form] then
      chosen[form] = setting
    elseif not seen[form] then
      local text = "the configuration key '%s' is not a snapshot option, and was ignored"
      seen[form], warnings[#warnings + 1] = true, text:format(name)
    end
  end
  for form, setting in pairs(chosen) do
    local value, _, failure = convert(setting, kinds[options[form]])
    target[options[form]] = value or failures.throw(failure)
  end
  return warnings
end

return { new = new }
