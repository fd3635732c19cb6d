-- A repository that refuses every write.
local failures = require("tributary.support.failure")
local wrap = require("tributary.store.wrapper")

---@param repository tributary.Repository
---@return tributary.Repository
return function(repository)
  local wrapper = wrap(repository, function(effect, proceed)
    if effect == "writes" then
      return failures.pass(failures.read_only())
    end
    return proceed()
  end)
  function wrapper.start_feed(_, call, from)
    return repository:start_feed(call, from, { read_only = true })
  end
  return wrapper
end
