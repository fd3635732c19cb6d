-- Times and ages, as the command takes and shows them. Dates are in UTC.
local times = {}

local UNITS = { s = 1, m = 60, h = 3600, d = 86400 }

---@param text string such as 30d
---@return integer? seconds, string? message
function times.parse_age(text)
  local count, unit = text:match("^(%d+)([smhd])$")
  return count and #count < 10 and tonumber(count) * UNITS[unit] or nil,
    ("'%s' is not an age, such as 90s, 15m, 12h or 30d"):format(text)
end

---@param time integer
---@return string
function times.show(time)
  return os.date("!%Y-%m-%dT%H:%M:%SZ", time) --[[@as string]]
end

---@param text string
---@return integer?
local function parse_date(text)
  text = #text == 10 and text .. "T00:00:00Z" or text
  local year, month, day, hour, min, sec =
    text:match("^([2-9]%d%d%d)%-(%d%d)%-(%d%d)T(%d%d):(%d%d):(%d%d)Z$")
  if not year then
    return nil
  end
  -- os.time reads local time. Reading its own result again shows by how much that is off.
  local guess = os.time({
    year = year,
    month = month,
    day = day,
    hour = hour,
    min = min,
    sec = sec,
    isdst = false,
  })
  local time = 2 * guess - os.time(os.date("!*t", guess) --[[@as osdateparam]])
  return times.show(time) == text and time or nil
end

---@param text string
---@return integer? time in Unix seconds
---@return string? message
function times.parse(text)
  local age = times.parse_age(text)
  return age and os.time() - age
    or #text < 12 and #text > 8 and tonumber(text:match("^%d+$") or "")
    or parse_date(text),
    ("'%s' is not a time: give 2026-03-01, 2026-03-01T09:30:00Z, Unix seconds, or an age such as 12h"):format(
      text
    )
end

---@param time integer?
---@return string
function times.age(time)
  local seconds = math.max(os.time() - (time or os.time()), 0)
  for unit in ("dhm"):gmatch(".") do
    if seconds >= UNITS[unit] then
      return math.floor(seconds / UNITS[unit]) .. unit
    end
  end
  return seconds .. "s"
end

return times
