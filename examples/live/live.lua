-- Server-sent events. Each worker has one follower, however many browsers it serves.
local semaphore = require("ngx.semaphore")
local tributary = require("tributary")

local ACCOUNT = {
  name = "BANK.RETAIL.BALANCE.V1",
  brook_name = "BANK.RETAIL.ACCOUNT",
  reducers_hash = os.getenv("REDUCERS_HASH"),
}
local HEARTBEAT_SECONDS = 5

local live = {}
local accounts
local viewers = {} -- for each entity, the set of browsers that show it

function live.start()
  local host = assert(tributary.open(os.getenv("STORE"), { types = { ACCOUNT }, read_only = true }))
  accounts = host:snapshots(ACCOUNT.name)
end

-- A viewer keeps only the latest snapshot, so a slow browser costs no memory and holds nobody up.
local function offer(viewer, snapshot)
  if snapshot.version > viewer.version then
    viewer.version, viewer.unsent = snapshot.version, snapshot
    viewer.wake:post()
  end
end

-- Without a name it stores nothing, and every worker sees everything. Unlike "now", a time takes no
-- request to start from, so a worker that starts during an outage still follows.
function live.follow()
  assert(accounts:follow(function(snapshots)
    for _, snapshot in ipairs(snapshots) do
      for viewer in pairs(viewers[snapshot.entity_id] or {}) do
        offer(viewer, snapshot)
      end
    end
  end, {
    from = os.time() - 10,
    on_corrupt = function(failure)
      ngx.log(ngx.WARN, failure.message)
    end,
  }))
end

-- Until the browser leaves, which the next write shows, or nginx reloads.
local function stream(viewer)
  repeat
    local snapshot, event = viewer.unsent, ":\n\n"
    viewer.unsent = nil
    if snapshot then
      event = ("id: %d\ndata: %s\n\n"):format(
        snapshot.version,
        tributary.json.encode(snapshot.state)
      )
    end
    if not (ngx.print(event) and ngx.flush(true)) then
      return
    end
    viewer.wake:wait(HEARTBEAT_SECONDS)
  until ngx.worker.exiting()
end

-- It joins before it loads, so no change falls between the two. A real service checks who asks first.
function live.events(id)
  local viewer = { version = -1, wake = assert(semaphore.new()) }
  viewers[id] = viewers[id] or {}
  viewers[id][viewer] = true
  ngx.header.content_type, ngx.header.cache_control = "text/event-stream", "no-store"

  local snapshot, problem = accounts:load(id, { timeout = 5 })
  if snapshot then
    offer(viewer, snapshot)
  end
  if problem then
    ngx.log(ngx.WARN, problem) -- the stream ends, and the browser tries again
  else
    stream(viewer)
  end

  viewers[id][viewer] = nil
  viewers[id] = next(viewers[id]) and viewers[id]
end

return live
