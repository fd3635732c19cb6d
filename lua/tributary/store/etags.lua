-- The etags that callers pass as conditions.
local core = require("tributary.core")
local failures = require("tributary.support.failure")

local etags = {}

---@param options { if_match?: string, if_none_match?: string }
---@return tributary.Failure? failure if one of the two could not be sent as a header
function etags.check(options)
  local name = options.if_match and "if_match" or "if_none_match"
  local etag = options[name]
  if etag and (core.is_blank(etag) or core.printable(etag) ~= etag) then
    return failures.new(
      "argument",
      name .. " is blank, or has a control character such as a line break"
    )
  end
end

return etags
