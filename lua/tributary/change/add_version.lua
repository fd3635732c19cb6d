-- Saves one version of a history. Its caller requires it directly, since change/init.lua would load
-- the code for leases.

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity a version of a history
---@param state tributary.Stored
---@param overwrite boolean?
---@return tributary.View? view, tributary.Failure? failure
return function(call, state_type, entity, state, overwrite)
  -- A header, even an empty one, makes the payload a frame, and only a frame can name its schema.
  local header = (state_type.framed or state.schema > 1) and {} or nil
  return entity:create_version(call, { header = header, state = state }, overwrite)
end
