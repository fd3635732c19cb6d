-- The part of the service graph that both built-in providers share.
local Call = require("tributary.driver.call")
local new_store = require("tributary.store.store")

local providers = { SQLITE_REPOSITORY = "sqlite_snapshot_repository" }

local PROVIDER = "snapshot_storage_provider"
local START_OPTIONS = Call.options({ create = "boolean" })

local function changes(...)
  return require("tributary.feed").store_changes(...)
end

local function follow(...)
  return require("tributary.feed").follow_store(...)
end

---Try-adds the provider, gives it reader and writer aliases of its own lifetime, and adds the
---hosted service that starts and stops the repository.
---@param services tributary.Services
---@param repository_name string
function providers.register(services, repository_name)
  if not services:_find(PROVIDER) then
    services:_add_built_in(PROVIDER, nil, function(resolver)
      local store = new_store(resolver:get(repository_name))
      store._services, store.changes, store.follow = resolver._root, changes, follow
      return store
    end)
  end
  services:_add_aliases(PROVIDER, "snapshot_storage_reader", "snapshot_storage_writer")
  services:add_hosted_service(function(resolver)
    local repository = resolver:get(repository_name)
    return {
      start = function(_, options)
        local call, given = Call.begin(options, START_OPTIONS)
        return repository:initialize(call, given.create ~= false)
      end,
      stop = function(_, options)
        if repository.prepare_to_close then
          repository:prepare_to_close((Call.begin(options)))
        end
      end,
    }
  end)
end

return providers
