-- Loads the library in a trusted Luanti mod. Luanti gives the mod the real `require`, but runs each
-- module that it loads among the sandbox's globals, where `require` is disabled. So this file can
-- import nothing.
local luanti = {}

---Gives the real globals to the library's modules, and to no others. It calls only `environment`'s own
---functions: another mod could have replaced the sandbox's, and would get whatever they were passed.
---@param environment table? from `core.request_insecure_environment()`
---@return table tributary
function luanti.load(environment)
  if not environment then
    error("load takes the result of core.request_insecure_environment()", 2)
  end
  local modules = environment.package
  environment.table.insert(modules.loaders, 2, function(name)
    local path = (name .. "."):find("^tributary%.") and modules.searchpath(name, modules.path)
    local chunk = path and environment.assert(environment.loadfile(path))
    return chunk and environment.setfenv(chunk, environment) or nil
  end)
  return environment.require("tributary")
end

return luanti
