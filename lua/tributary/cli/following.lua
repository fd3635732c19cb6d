-- Reads a store's changes as they come, for `watch` and `copy --follow`.
local failures = require("tributary.support.failure")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local following = {}

local POLL_SECONDS = 1

---A command that runs for days outlasts an outage: it says so, and tries again.
---@generic T
---@param attempt fun(): T?, tributary.Failure?
---@return T? result, tributary.Failure? failure one that another try would not mend
function following.patiently(attempt)
  while true do
    terminal.stop_if_interrupted()
    local result, failure = attempt()
    if not (failure and failures.is_transient(failure)) then
      return result, failure
    end
    terminal.complain(failure.message .. "; trying again")
    tributary.sleep(POLL_SECONDS)
  end
end

---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param filter tributary.StreamFilter?
---@param options table for `store:changes`
---@return fun(): table[] next_page
local function open(stores, store, filter, options)
  local feed = store:changes(filter, stores:listing_options(options))
  local function read()
    local rows, _, failure = feed:page()
    return rows, failure
  end
  local has_started = false
  return function()
    local rows, failure
    if has_started then
      rows, failure = following.patiently(read)
    else
      rows, failure = read() -- a feed that could not start gives the same failure for ever
    end
    has_started = true
    return terminal.must(rows, failure and failure.message)
  end
end

---Calls `take` with each page, which is empty if there was nothing new, and with when its read began.
---It ends only with --until-quiet.
---@param arguments table
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param options table for `store:changes`
---@param take fun(rows: table[], began: integer)
function following.run(arguments, stores, store, options, take)
  local next_page, quiet_since = open(stores, store, arguments.filter, options), tributary.now()
  while true do
    local asked_at, began = tributary.now(), os.time()
    local rows = next_page()
    take(rows, began)
    terminal.flush()
    if rows[1] then
      quiet_since = tributary.now()
    elseif asked_at - quiet_since >= (arguments.until_quiet or math.huge) then
      return
    else
      tributary.sleep(POLL_SECONDS)
    end
  end
end

return following
