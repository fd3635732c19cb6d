-- Saves a version of a history. It stands apart from `change/init.lua`, since it needs none of the code for games.

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity a version of a history
---@param state tributary.Stored
---@param overwrite boolean?
---@return tributary.View? view, tributary.Failure? failure
return function(call, state_type, entity, state, overwrite)
  local header = (state_type.framed or state.schema > 1) and {} or nil
  return entity:create_version(call, { header = header, state = state }, overwrite)
end
