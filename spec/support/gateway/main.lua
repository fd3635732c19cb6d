-- A strict stand-in for the Cosmos gateway that can play faults. It shares no code with the
-- product. It prints its loopback ports as a line of JSON, and ends when told to, or when its
-- control connection closes.
local Account = require("spec.support.gateway.account")
local auth = require("spec.support.gateway.auth")
local budget = require("spec.support.gateway.budget")
local cqueues = require("cqueues")
local dns = require("spec.support.gateway.dns")
local Faults = require("spec.support.gateway.faults")
local http = require("spec.support.gateway.http")
local identity = require("spec.support.gateway.identity")
local json = require("spec.support.gateway.json")
local socket = require("cqueues.socket")

local certificate = arg[1]
local MAX_LOGGED_BODY, MAX_LOGGED_REQUESTS = 64 * 1024, 20000
local account, faults, settings, log, open, most_open
local connections, closed, silent, swallowed = 0, 0, { up_to = 0 }, 0

-- What the control connection can ask for.
local control = { signs = auth.signs }

function control.reset()
  settings, log, open, most_open = {}, {}, 0, 0
  swallowed = 0
  account, faults = Account.new(settings), Faults.new()
end

function control.configure(changes)
  for name, value in pairs(changes) do
    settings[name] = value
  end
end

-- For a caller that will be blocked at the time.
function control.later(order)
  local then_settings = settings
  cqueues.running():wrap(function()
    cqueues.sleep(order.seconds)
    if settings == then_settings then
      control[order.call](order.argument)
    end
  end)
end

function control.script(rules)
  faults:script(rules)
end

function control.chaos(plan)
  return faults:chaos(plan)
end

-- The requests since it was last asked.
function control.requests()
  local seen = log
  log = {}
  return seen
end

function control.connections()
  return { made = connections, open = connections - closed }
end

function control.most_open()
  return most_open
end

function control.items(where)
  return account:container(where.database, where.container):all()
end

function control.item(where)
  return account:container(where.database, where.container):slot({ where.key }, where.id).item
end

-- Makes the snapshots up to a version so many seconds older.
function control.age(where)
  for _, item in ipairs(control.items(where)) do
    item._ts = item._ts - (item.version <= where.up_to and where.seconds or 0)
  end
end

function control.put(where)
  for _, item in ipairs(where.items or { where.item }) do
    account:container(where.database, where.container):put(item)
  end
end

function control.create_container(where)
  account:add_container(where.database, where.properties)
end

function control.delete_container(where)
  account.databases[where.database][where.container] = nil
end

-- Takes `count`, to split until there are so many ranges; or the position of the range to `split`,
-- optionally `at` an EPK, or to `merge` with the next. Gives the ranges.
function control.repartition(where)
  local ranges = account:container(where.database, where.container).ranges
  if where.split then
    ranges:split(where.split, where.at)
  elseif where.merge then
    ranges:merge(where.merge)
  else
    ranges:divide(where.count)
  end
  return ranges.live
end

-- As a NAT that has forgotten them: the connections that are open now never answer again, or with
-- `reset` are closed when they are next used.
function control.silence(how)
  silent = { up_to = connections, reset = how and how.reset }
end

-- How many requests those have taken.
function control.swallowed()
  return swallowed
end

local function answer(request)
  return identity.answer(request, settings)
    or auth.refuse(request, settings)
    or budget.refuse(request, settings.budget)
    or account:answer(request)
end

local function serve(connection, tls)
  connections = connections + 1
  local number, server_name = connections, nil
  if tls then
    cqueues.sleep(settings.handshake_seconds or 0)
    assert(connection:starttls(tls))
    server_name = connection:checktls():getHostName()
  end
  local function next_request()
    return connection:fill(1) and http.read_request(connection, settings.upload_seconds)
  end
  for request in next_request do
    if not request then
      return
    elseif number <= silent.up_to then
      swallowed = swallowed + 1
      return silent.reset or connection:read("*a")
    end
    local entry = {
      method = request.method,
      path = request.path,
      headers = request.headers,
      body = #request.body <= MAX_LOGGED_BODY and request.body or nil,
      connection = number,
      server_name = server_name,
      at = cqueues.monotime(),
    }
    log[math.min(#log + 1, MAX_LOGGED_REQUESTS)] = entry
    open = open + 1
    most_open = math.max(most_open, open)
    if settings.latency then
      cqueues.sleep(settings.latency)
    end
    local _, stays_open = xpcall(faults.play, function(problem)
      io.stderr:write(debug.traceback(problem), "\n")
    end, faults, connection, request, answer)
    open = math.max(open - 1, 0)
    if not stays_open then
      return
    end
  end
end

local function obey(connection)
  for line in connection:lines() do
    local order = json.decode(line)
    if order.call == "quit" then
      break
    end
    local returned, result = pcall(control[order.call], order.argument)
    connection:write(json.encode({ [returned and "result" or "error"] = result }), "\n")
    connection:flush()
  end
  os.exit(true)
end

local scheduler = cqueues.new()

local function listen(handler, tls)
  local listener = assert(socket.listen("127.0.0.1", 0):listen())
  scheduler:wrap(function()
    for connection in listener:clients({ nodelay = true }) do
      scheduler:wrap(function()
        http.prepare(connection)
        pcall(handler, connection, tls) -- a client may go away at any point
        connection:close()
        closed = closed + 1
      end)
    end
  end)
  return (select(3, listener:localname()))
end

collectgarbage("generational") -- most of what it holds is stored items
control.reset()
print(json.encode({
  control = listen(obey),
  http = listen(serve),
  https = listen(serve, http.tls_context(certificate)),
  dns = dns.serve(scheduler),
}))
io.stdout:flush()
assert(scheduler:loop())
