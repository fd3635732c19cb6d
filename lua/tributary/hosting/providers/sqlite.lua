-- What add_sqlite_snapshot_storage_provider stages.
local providers = require("tributary.hosting.providers.common")

local REPOSITORY = "sqlite_snapshot_repository"

---@param services tributary.Services
---@param path string
return function(services, path)
  services:add_singleton(REPOSITORY, function()
    -- Required only now, so that a host which uses only Cosmos never loads SQLite.
    return require("tributary.sqlite.repository").new(path)
  end)
  providers.register(services, REPOSITORY)
end
