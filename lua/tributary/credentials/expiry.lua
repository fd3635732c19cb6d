-- When a token ends, in each of the forms that Azure's servers and tools use.
local expiry = {}

---@return number seconds since 1970, of a date in UTC
local function from_civil(year, month, day, hour, minute, second)
  local y, m = tonumber(year), tonumber(month)
  y, m = m <= 2 and y - 1 or y, (m + 9) % 12 -- a year that starts in March ends with its leap day
  local days = 365 * y
    + math.floor(y / 4)
    - math.floor(y / 100)
    + math.floor(y / 400)
    + math.floor((153 * m + 2) / 5)
    + tonumber(day)
    - 719469
  return ((days * 24 + tonumber(hour)) * 60 + tonumber(minute)) * 60 + tonumber(second)
end

---@param zone string what follows the seconds
---@return number seconds ahead of UTC
local function offset_of(zone)
  local sign, hours, minutes = zone:match("([+-])(%d%d):?(%d%d)$")
  return sign and (sign == "-" and -60 or 60) * (tonumber(hours) * 60 + tonumber(minutes)) or 0
end

---@param text string
---@return number?
local function from_date(text)
  local year, month, day, hour, minute, second, rest =
    text:match("^(%d%d%d%d)%-(%d+)%-(%d+)[T ](%d+):(%d+):(%d+)(.*)")
  if not year then
    month, day, year, hour, minute, second, rest =
      text:match("^(%d+)/(%d+)/(%d%d%d%d) (%d+):(%d+):(%d+)(.*)")
  end
  local half = year and rest:match("^ ([AP])M")
  hour = half and tonumber(hour) % 12 + (half == "P" and 12 or 0) or hour
  return year and from_civil(year, month, day, hour, minute, second) - offset_of(rest)
end

---`expires_on` comes first: a VM's `expires_in` counts from when its cached token was issued.
---@param answer table
---@return number? expiry in Unix seconds
function expiry.of(answer)
  local on, lifetime = answer.expires_on, tonumber(answer.expires_in)
  local year, month, day, hour, min, sec =
    tostring(answer.expiresOn):match("^(%d+)%-(%d+)%-(%d+) (%d+):(%d+):(%d+)")
  return tonumber(on)
    or type(on) == "string" and from_date(on)
    or lifetime and os.time() + lifetime
    -- Before 2.54, the Azure CLI gives only the local time.
    or year and os.time({ year = year, month = month, day = day, hour = hour, min = min, sec = sec })
    or nil
end

return expiry
