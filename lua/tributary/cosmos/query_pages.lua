-- A query that the core's engine runs, as the pager and the bookmark that make a cursor.
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local EngineRun = require("tributary.cosmos.engine_run")
local failures = require("tributary.support.failure")
local query = require("tributary.cosmos.query")
local tables = require("tributary.support.tables")

---When the gateway says that the query needs a plan, what the user must know is why it had none.
---@param failure tributary.Failure
---@param refusal tributary.Failure? of the plan or the ranges
---@return tributary.Failure
local function explain(failure, refusal)
  local cause = failure.reason == "cross_partition" and refusal
  if not cause then
    return failure
  elseif cause.code == "forbidden" then
    return cause
  end
  return failures.new(
    failure.code,
    ("%s; the request for its plan: %s"):format(failures.text(failure), failures.text(cause)),
    failure
  )
end

---The engine copies the query, so every page asks the same, whatever becomes of the caller's tables.
---@param sender tributary.RequestSender
---@param call tributary.Call
---@param container tributary.core.Container
---@param sql string
---@param options tributary.QueryOptions
---@param fields? table further fields for each of its requests
---@return tributary.Pager, tributary.Bookmark
return function(sender, call, container, sql, options, fields)
  local engine
  local body, _, failure =
    core.json.encode({ query = sql, parameters = query.parameter_list(options.parameters) })
  if body then
    engine, _, failure = core.query(container, body, options)
  end
  if not engine then
    return Cursor.failing_pages(failure)
  end

  local run = EngineRun.new(sender, call, container, engine, "query_step")
  run.fields = tables.merge(fields, { session_token = options.session_token })
  local ballast -- charges the engine's pages to the collector
  local function fetch()
    call:renew()
    local rows, cause = run:go_on()
    ballast = engine:ballast() or ballast
    return failures.result(rows, cause and explain(cause, run.refusal))
  end
  local function bookmark()
    local continuation, _, refusal = engine:continuation()
    return continuation, refusal
  end
  return fetch, bookmark
end
