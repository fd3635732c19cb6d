-- Azure's clouds. Each has an Entra ID of its own, and a scope that covers all its Cosmos accounts.
local text = require("tributary.support.text")

---@class tributary.Cloud
---@field authority_host string
---@field scope string

local clouds = {}

---@type tributary.Cloud
clouds.PUBLIC = {
  authority_host = "https://login.microsoftonline.com",
  scope = "https://cosmos.azure.com/.default",
}

local SOVEREIGN = {
  ["azure.us"] = {
    authority_host = "https://login.microsoftonline.us",
    scope = "https://cosmos.azure.us/.default",
  },
  ["azure.cn"] = {
    authority_host = "https://login.chinacloudapi.cn",
    scope = "https://cosmos.azure.cn/.default",
  },
}

---@param origin string an account's
---@return tributary.Cloud
function clouds.of(origin)
  return SOVEREIGN[text.fold(origin):match("%.(azure%.%a+)%.?:?%d*$")] or clouds.PUBLIC
end

return clouds
