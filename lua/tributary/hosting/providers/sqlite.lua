-- What add_sqlite_snapshot_storage_provider stages.
local providers = require("tributary.hosting.providers.common")

---@param services tributary.Services
---@param path string
return function(services, path)
  services:add_singleton(providers.SQLITE_REPOSITORY, function()
    -- Required only now, so that a host which uses only Cosmos never loads SQLite.
    return require("tributary.sqlite.repository").new(path)
  end)
  providers.register(services, providers.SQLITE_REPOSITORY)
end
