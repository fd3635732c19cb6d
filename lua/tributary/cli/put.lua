local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local terminal = require("tributary.cli.terminal")

local MOST_BYTES = 2 * 1024 * 1024

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, data = stores:open(arguments.store), terminal.must(io.stdin:read(MOST_BYTES)) or ""
  if #data == MOST_BYTES then
    error("too_large: a payload is at most about 1.5 MB", 0)
  elseif data == "" and not arguments.allow_empty then
    error("standard input was empty; --allow-empty stores that", 0)
  end
  local content_type = arguments.content_type
    or core.frame.is_one(data) and Entity.FRAME_TYPE
    or "application/json"
  local etag, message, failure = store:write(
    arguments.key,
    { data = data, data_content_type = content_type },
    stores:options({
      if_match = arguments.if_match,
      if_absent = not (arguments.if_match or arguments.overwrite),
    })
  )
  if failure and failure.reason ~= "id_clash" and failure.code == "conflict" then
    error(
      "conflict: it exists; replace it with --if-match and the etag from list --long, or with --overwrite",
      0
    )
  end
  terminal.say(terminal.must(etag, message))
end
