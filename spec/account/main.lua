-- lua spec/account/main.lua STEP [ARGUMENT]...: one step of run.sh.
local target = require("spec.account.target")
local tributary = require("tributary")

local PLAN = [[
This tests the account at %s, and touches nothing that it already holds.
  It creates  the database %s, with three containers and one user.
  It sends    about 2,000 requests, for an estimated 50,000 request units, in a few minutes.
  It costs    400 RU/s for each container, billed by the hour: at list prices, about US$ 0.10 for each
              region and each hour that it touches. On a serverless account, about US$ 0.02.
  It removes  the database at the end, also after a failure or Ctrl-C.]]

local steps = {}

function steps.plan()
  local client, message = target.client()
  if not client or client:identity().credential ~= "key" then
    io.stderr:write(
      "Set TRIBUTARY_CONNECTION_STRING, with an AccountKey: only a key may create a database.\n",
      target.connection_string ~= "" and message and message .. "\n" or ""
    )
    return false
  end
  print(PLAN:format(client.endpoint, target.database))
  return true
end

-- "refused" tells run.sh that there is nothing of ours to remove.
function steps.create()
  local client = assert(target.client())
  local _, message, failure = client:request("POST", "/dbs", { body = { id = target.database } })
  if failure then
    print((failure.code == "outcome_unknown" and "" or "refused: ") .. message)
    return false
  end
  assert(client:create_container_if_not_exists(target.database, "probes", "/pk"))
  local account = assert(client:read_account())
  print(
    ("consistency %s; regions: %d that read, %d that write"):format(
      (account.userConsistencyPolicy or {}).defaultConsistencyLevel or "unknown",
      #(account.readableLocations or {}),
      #(account.writableLocations or {})
    )
  )
  return true
end

function steps.probe()
  io.stdout:setvbuf("line")
  local client = assert(target.client())
  local items = client:container(target.database, "probes")
  target.await(items)
  for _, probe in ipairs(require("spec.account.probes")) do
    local returned, detail = pcall(probe.run, client, items, probe.name)
    local verdict = not returned and "differs" or detail and "not shown" or "holds"
    print(probe.name, verdict, (tostring(detail or ""):gsub("^%S+%.lua:%d+: ", ""):gsub("%c", " ")))
  end
  return true
end

-- Only a read that finds no database counts, whatever the delete said.
function steps.remove()
  local client, problem = assert(target.client()), nil
  for attempt = 1, 5 do
    problem = select(2, client:request("DELETE", target.path, { timeout = 20 }))
    local _, _, failure = client:request("GET", target.path, { timeout = 10 })
    if failure and failure.code == "not_found" then
      print("removed")
      return true
    end
    tributary.sleep(0.2 * attempt)
  end
  print(problem or "it is still there after a delete")
  return false
end

function steps.report(...)
  return require("spec.account.report")(...)
end

local returned, result = pcall(steps[arg[1]], table.unpack(arg, 2))
if not returned then
  print(target.redact(tostring(result)))
end
os.exit(returned and result)
