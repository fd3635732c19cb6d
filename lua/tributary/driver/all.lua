-- Work side by side, on whichever driver is in use.
local blocking = require("tributary.driver.blocking")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local Scheduler = require("tributary.driver.scheduler")

local all = {}

local DEFAULT_CONCURRENCY = 64
local MOST_IN_FLIGHT = 128 -- on a script's loop

---@param driver tributary.Driver
---@param count integer
---@param work function
local function run_workers(driver, count, work)
  local workers = {}
  for position = 1, count do
    workers[position] = driver:spawn(work)
  end
  driver:join(workers)
end

---Calls `fn(position)` for each position up to `count`. An error is raised once all have ended. A
---script gets a loop for the while; where nothing can wait, they run in turn.
---@param count integer
---@param concurrency integer?
---@param fn fun(position: integer)
---@param call tributary.Call? whose driver to use
function all.each(count, concurrency, fn, call)
  local taken, first_error = 0, nil
  local function work()
    while taken < count do
      taken = taken + 1
      local returned, problem = pcall(fn, taken)
      first_error = first_error or (not returned and { problem } or nil)
    end
  end

  local driver = (call or Call.begin()):find_driver()
  local workers = math.min(count, concurrency or DEFAULT_CONCURRENCY)
  if not driver or workers <= 1 then
    work()
  elseif driver.blocks then
    local scheduler =
      Scheduler.new(math.min(math.max(workers, DEFAULT_CONCURRENCY), MOST_IN_FLIGHT))
    scheduler:run(function()
      run_workers(scheduler, workers, work)
    end)
    if driver == blocking.closing then
      scheduler:disconnect()
    end
    scheduler.multi:close()
  else
    run_workers(driver, workers, work)
  end
  if first_error then
    error(first_error[1], 0)
  end
end

---The first result of each function; or, once all have ended, the failure that came first.
---@param functions function[]
---@param options? { concurrency?: integer }
---@return any[]? results, string? message, tributary.Failure? failure
function all.results(functions, options)
  check.list(functions, "function", "functions")
  local concurrency = check.options(options, { concurrency = "positive" }).concurrency
  local results, first_failure = {}, nil
  all.each(#functions, concurrency, function(position)
    local value, message, failure = functions[position]()
    results[position] = value
    if value == nil and message ~= nil and not first_failure then
      first_failure = failures.adopt("invalid_operation", message, failure)
    end
  end)
  if first_failure then
    return nil, first_failure.message, first_failure
  end
  return results
end

return all
