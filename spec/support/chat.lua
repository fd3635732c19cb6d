-- Two ways to post to a chat session that takes 100 messages. Each says whether it was accepted.
local tributary = require("tributary")

local chat = {}

local LIMIT = 100

function chat.update(sessions)
  local session, message = sessions:update_item("chat", "t", function(current)
    current.count = current.count + 1
    return current.count <= LIMIT and current
  end, { max_attempts = 1000, timeout = 120 })
  assert(session ~= nil, message)
  return session ~= false
end

function chat.patch(sessions)
  local session, message, failure = sessions:patch_item(
    "chat",
    "t",
    { tributary.patch.increment("/count", 1) },
    { filter_predicate = "FROM c WHERE c.count < @limit", parameters = { ["@limit"] = LIMIT } }
  )
  assert(session or failure.code == "precondition_failed", message)
  return session ~= nil
end

return chat
