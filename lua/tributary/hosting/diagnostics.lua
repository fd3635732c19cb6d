-- The stable codes of invalid composition, which are those of .NET.
local core = require("tributary.core")
local failures = require("tributary.support.failure")

local diagnostics = {}

diagnostics.codes = {
  duplicate_host_attachment = "MSB001",
  builder_already_attached = "MSB002",
  configuration_scope_closed = "MSB003",
  container_id_required = "MSB401",
  cosmos_client_service_key_required = "MSB402",
  database_id_required = "MSB403",
  query_batch_size_invalid = "MSB404",
  cosmos_client_missing = "MSB405",
  snapshot_scope_closed = "MSB406",
  duplicate_snapshot_composition = "MSB407",
}

---@param code string
---@param message string
---@param remediation string
---@return tributary.Diagnostic
function diagnostics.new(code, message, remediation)
  return { code = code, message = core.printable(message), remediation = remediation }
end

---Raises one failure for all that was found, if anything was.
---@param code "builder_validation"|"options_validation"
---@param found tributary.Diagnostic[]
function diagnostics.raise(code, found)
  local sentences = {}
  for position, diagnostic in ipairs(found) do
    sentences[position] = ("%s: %s %s"):format(
      diagnostic.code,
      diagnostic.message,
      diagnostic.remediation
    )
  end
  if found[1] then
    failures.raise(code, table.concat(sentences, " "), { diagnostics = found })
  end
end

return diagnostics
