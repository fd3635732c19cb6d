-- Where configuration comes from. Each source gives names, nested with ':', and text values.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local fold = require("tributary.support.text").fold
local tables = require("tributary.support.tables")

---@class tributary.Setting
---@field name string
---@field value string
---@field origin { name: string } the same table for all the settings of one source

---@class tributary.Source
---@field _read fun(): tributary.Setting[]?, string?, tributary.Failure?

local sources = {}

local Source = { __name = "tributary.configuration_source" }

local MAX_FILE_BYTES = 4 * 1024 * 1024
local MAX_DEPTH = 128
local MAX_TABLE_ENTRIES = 1000000
local NO_SUCH_FILE = 2

-- How App Service hands over connection strings.
local CONNECTION_PREFIXES =
  { custom = true, docdb = true, mysql = true, sql = true, sqlazure = true }

---@param names_and_values string[]
---@param source_name string
---@return tributary.Setting[]
local function settings_of(names_and_values, source_name)
  local settings, origin = {}, { name = source_name }
  for position = 1, #names_and_values, 2 do
    settings[#settings + 1] =
      { name = names_and_values[position], value = names_and_values[position + 1], origin = origin }
  end
  return settings
end

---@param path string
---@param optional boolean?
---@return tributary.Setting[]? settings, string? message, tributary.Failure? failure
local function read_file(path, optional)
  local file, problem, number = io.open(path, "rb")
  if not file and optional and number == NO_SUCH_FILE then
    return {}
  elseif not file then
    return failures.fail("configuration", tostring(problem))
  end
  local text, unread = file:read(MAX_FILE_BYTES + 1)
  file:close()
  if not text or #text > MAX_FILE_BYTES then
    return failures.fail(
      "configuration",
      path .. ": " .. (text and "the file is larger than 4 MiB" or unread or "the file is empty")
    )
  end
  local parsed, _, failure = core.parse_settings(text)
  if not parsed then
    return failures.fail(
      "configuration",
      path .. ": " .. failures.text(failure --[[@as tributary.Failure]])
    )
  end
  local settings, seen = settings_of(parsed, path), {}
  for _, setting in ipairs(settings) do
    local name = fold(setting.name)
    if (seen[name] or setting.value) ~= setting.value then
      return failures.fail(
        "configuration",
        ("%s: '%s' is given twice, with different values"):format(path, setting.name)
      )
    end
    seen[name] = setting.value
  end
  return settings
end

---A .NET appsettings.json: comments, trailing commas and byte-order marks are all taken.
---@param path string
---@param options? { optional?: boolean }
---@return tributary.Source
function sources.json_file(path, options)
  check.argument(path, "string", "path")
  local optional = check.options(options, { optional = "boolean" }).optional
  return setmetatable({
    _read = function()
      return read_file(path, optional)
    end,
  }, Source)
end

---@return tributary.Setting[]
local function variables()
  local settings = settings_of(core.environment(), "the environment")
  for position = 1, #settings do
    local setting = settings[position]
    local service, name_at = fold(setting.name):match("^([a-z]+)connstr_()")
    settings[#settings + 1] = CONNECTION_PREFIXES[service]
        and tables.merge(setting, { name = "ConnectionStrings:" .. setting.name:sub(name_at) })
      or nil
  end
  return settings
end

---The variables that start with `prefix`, without it. Two underscores nest.
---@param prefix? string
---@return tributary.Source
function sources.environment(prefix)
  check.optional(prefix, "string", "prefix")
  local wanted = fold((prefix or ""):gsub("__", ":"))
  return setmetatable({
    _read = function()
      local settings = {}
      for _, setting in ipairs(variables()) do
        local name = setting.name:gsub("__", ":")
        if fold(name:sub(1, #wanted)) == wanted then
          setting.name = name:sub(#wanted + 1):gsub("^:", "")
          settings[#settings + 1] = setting
        end
      end
      return settings
    end,
  }, Source)
end

---@param value any
---@return string
local function text_of(value)
  if value == core.json.null then
    return ""
  elseif type(value) == "number" then
    return core.is_whole(value) and ("%d"):format(value)
      or core.json.encode(value)
      or tostring(value)
  elseif type(value) ~= "string" and type(value) ~= "boolean" then
    check.misuse(
      "a configuration holds strings, numbers, booleans and tables, not a %s",
      type(value)
    )
  end
  return tostring(value)
end

---List positions count from 0, as in a file.
---@param node table
---@param prefix string
---@param depth integer
---@param out { [integer]: string, entries: integer? }
---@return string[]
local function flatten(node, prefix, depth, out)
  if depth > MAX_DEPTH then
    check.misuse(
      "the configuration table contains itself, or is nested deeper than %d levels",
      MAX_DEPTH
    )
  end
  local children = {}
  out.entries = (out.entries or 0) + 1
  if out.entries + #out > MAX_TABLE_ENTRIES then
    check.misuse("the configuration table has more than a million entries")
  end
  for key, value in pairs(node) do
    children[prefix .. text_of(type(key) == "number" and key - 1 or key)] = value
  end
  for _, name in ipairs(tables.sorted_keys(children)) do
    if type(children[name]) == "table" then
      flatten(children[name], name .. ":", depth + 1, out)
    else
      out[#out + 1], out[#out + 2] = name, text_of(children[name])
    end
  end
  return out
end

---@param source any a source, a configuration or a plain table
---@return tributary.Setting[]? settings, string? message, tributary.Failure? failure
function sources.read(source)
  check.argument(source, "table", "a configuration source")
  if getmetatable(source) == Source then
    return source._read()
  elseif check.kind_of(source) == "tributary.configuration" then
    return source._settings
  end
  return settings_of(flatten(source, "", 1, {}), "a configuration table")
end

return sources
