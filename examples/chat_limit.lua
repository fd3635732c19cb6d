-- A chat session takes at most 5 messages, however many writers race for them.
-- examples/run --local-cosmos examples/chat_limit.lua
local tributary = require("tributary")

local LIMIT, WRITERS = 5, 12

local client = assert(tributary.cosmos_client(os.getenv("TRIBUTARY_CONNECTION_STRING")))
assert(client:create_database_if_not_exists("tributary-examples"))
local sessions =
  assert(client:create_container_if_not_exists("tributary-examples", "chat", "/tenant"))

-- The ETag cycle: any rule that Lua can state.
local function post_by_update(id)
  return sessions:update_item(id, "acme", function(session)
    if session.messages >= LIMIT then
      return false
    end
    session.messages = session.messages + 1
    return session
  end, { max_attempts = WRITERS })
end

-- A conditional patch: one request, for a rule that the server can check.
local function post_by_patch(id)
  local session, message, failure = sessions:patch_item(
    id,
    "acme",
    { tributary.patch.increment("/messages", 1) },
    {
      filter_predicate = "FROM c WHERE c.messages < @limit",
      parameters = { ["@limit"] = LIMIT },
    }
  )
  if failure and failure.code == "precondition_failed" then
    return false
  end
  return session, message
end

local function race(id, post)
  assert(sessions:upsert_item({ id = id, tenant = "acme", messages = 0 }, "acme"))
  local loop, tasks, accepted = tributary.loop(), {}, 0
  for writer = 1, WRITERS do
    tasks[writer] = loop:spawn(post, id)
  end
  assert(loop:run())
  for _, task in ipairs(tasks) do
    local session, message = task:result()
    assert(session ~= nil, message)
    accepted = accepted + (session and 1 or 0)
  end
  print(
    ("%s: %d of %d accepted, counter %d"):format(
      id,
      accepted,
      WRITERS,
      assert(sessions:read_item(id, "acme")).messages
    )
  )
end

race("update", post_by_update)
race("patch", post_by_patch)
client:close()
