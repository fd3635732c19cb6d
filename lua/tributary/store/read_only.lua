-- A repository that refuses every write.
local failures = require("tributary.support.failure")
local wrap = require("tributary.store.wrapper")

---@param repository tributary.Repository
---@return tributary.Repository
return function(repository)
  return wrap(repository, function(effect, proceed)
    if effect == "writes" then
      return failures.pass(failures.read_only())
    end
    return proceed()
  end)
end
