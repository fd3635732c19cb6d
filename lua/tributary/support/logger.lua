-- Loggers. The default one writes to nginx's error log, or to Lua 5.4's `warn`.
local check = require("tributary.support.check")
local core = require("tributary.core")

---@class tributary.Logger
---@field debug fun(self: tributary.Logger, message: string)
---@field info fun(self: tributary.Logger, message: string)
---@field warn fun(self: tributary.Logger, message: string)
---@field error fun(self: tributary.Logger, message: string)

local logger = {}

local RANKS = { debug = 1, info = 2, warn = 3, error = 4 }

---@param write fun(level: string, message: string) gets one printable line
---@param lowest? "debug"|"info"|"warn"|"error" the default is "info"
---@return tributary.Logger
function logger.new(write, lowest)
  check.argument(write, "function", "write")
  local threshold = RANKS[lowest or "info"]
    or check.misuse("the level is debug, info, warn or error")
  local made = {}
  for level, rank in pairs(RANKS) do
    made[level] = function(_, message)
      if rank >= threshold then
        write(level, core.printable(tostring(message)))
      end
    end
  end
  return made
end

---A logger that cannot raise, so that a broken one costs only its line.
---@param inner tributary.Logger
---@return tributary.Logger
function logger.shield(inner)
  local shield = {}
  for level in pairs(RANKS) do
    shield[level] = function(_, message)
      pcall(inner[level], inner, message)
    end
  end
  return shield
end

---An adapter may replace it.
---@param level string
---@param message string
function logger.write_default(level, message)
  local ngx, warn = package.loaded.ngx, rawget(_G, "warn")
  if ngx then
    ngx.log(ngx[level == "error" and "ERR" or level:upper()], "tributary: ", message)
  elseif warn and RANKS[level] >= RANKS.warn then
    warn("tributary: ", message)
  end
end

logger.default = logger.new(function(level, message)
  logger.write_default(level, message)
end)

return logger
