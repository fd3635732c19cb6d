-- Offers a message to the game.
local core = require("tributary.core")

---@alias tributary.Delivery
---| "taken"
---| "put_off" # until the next acquire or poll
---| "held_back" # the state could not be stored even before it, so it waits for the next save

---@param holder tributary.Holder
---@param message tributary.Message
---@return tributary.Delivery
return function(holder, message)
  local game, value, problem = holder.game, core.json.decode(message.body)
  if value == nil then
    game:log("error", "a message is passed over, since it is not JSON: " .. tostring(problem))
    return "put_off"
  end
  local returned, taken, refusal = pcall(
    holder.apply,
    holder,
    "consumed",
    message.id,
    game.callbacks.on_message,
    game.lease,
    value
  )
  if returned and taken ~= nil then
    return taken and "taken" or "put_off"
  elseif select(2, game:encode()) then
    return "held_back"
  end
  game:log(
    "error",
    "a message waits for the next acquire or poll, since on_message failed: "
      .. tostring(returned and refusal or taken)
  )
  return "put_off"
end
