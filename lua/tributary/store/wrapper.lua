-- Makes a repository that stands in front of another.

local FUNCTIONS = {
  initialize = "reads",
  read = "reads",
  latest = "reads",
  list = "reads",
  count = "reads",
  feed_spans = "reads",
  start_feed = "reads",
  read_feed = "reads",
  feed_lag = "reads",
  write = "writes",
  delete = "writes",
  delete_listed = "writes",
}
local CURSORS = { "entries", "find" }

---Each call that does I/O goes to `around`, with a function that passes it on.
---@param inner tributary.Repository
---@param around fun(effect: "reads"|"writes", proceed: function): any, string?, tributary.Failure?
---@return tributary.Repository
return function(inner, around)
  local wrapper = { format = inner.format, inner = inner } ---@type table<string, any>
  function wrapper.location()
    return inner:location()
  end
  for name, effect in pairs(FUNCTIONS) do
    wrapper[name] = function(_, call, a, b, c)
      return around(effect, function()
        return inner[name](inner, call, a, b, c)
      end)
    end
  end
  for _, name in ipairs(CURSORS) do
    wrapper[name] = function(_, ...)
      local next_page, bookmark = inner[name](inner, ...)
      return next_page and function()
        return around("reads", next_page)
      end, bookmark
    end
  end
  function wrapper.clip_feed(_, position, span)
    return inner:clip_feed(position, span)
  end
  function wrapper.session_token()
    return inner:session_token()
  end
  return wrapper
end
