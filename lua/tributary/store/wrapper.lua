-- Makes a repository that stands in front of another.

local FUNCTIONS = {
  initialize = "reads",
  read = "reads",
  latest = "reads",
  list = "reads",
  write = "writes",
  delete = "writes",
  delete_listed = "writes",
}

---Each call that does I/O goes to `around`, with a function that passes it on.
---@param inner tributary.Repository
---@param around fun(effect: "reads"|"writes", proceed: function): any, string?, tributary.Failure?
---@return tributary.Repository
return function(inner, around)
  local wrapper = { format = inner.format, inner = inner } ---@type table<string, any>
  for name, effect in pairs(FUNCTIONS) do
    wrapper[name] = function(_, call, a, b, c)
      return around(effect, function()
        return inner[name](inner, call, a, b, c)
      end)
    end
  end
  function wrapper.entries(_, ...)
    local next_entries = inner:entries(...)
    return function()
      return around("reads", next_entries)
    end
  end
  function wrapper.session_token()
    return inner:session_token()
  end
  return wrapper
end
