-- Reads a store's changes as they come, for `watch` and `copy --follow`.
local failures = require("tributary.support.failure")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local following = {}

local POLL_SECONDS = 1

---A command that runs for days outlasts an outage: it says so, and tries again.
---@generic T
---@param attempt fun(): T?, tributary.Failure?, boolean? the last is true if it has lost a race
---@return T? result, tributary.Failure? failure one that another try would not mend
function following.patiently(attempt)
  while true do
    terminal.stop_if_interrupted()
    local result, failure, has_lost_race = attempt()
    if not (failure and (has_lost_race or failures.is_transient(failure))) then
      return result, failure
    end
    terminal.complain(failure.message .. "; trying again")
    tributary.sleep(POLL_SECONDS)
  end
end

---As `patiently`, but a failure ends the command.
---@param attempt fun(): any, tributary.Failure?
---@return any result
function following.insist(attempt)
  local result, failure = following.patiently(attempt)
  return terminal.must(result, failure and failure.message)
end

---A feed that could not start fails for ever, so one is kept only once it has given a page.
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param filter tributary.StreamFilter?
---@param options table for `store:changes`
---@return fun(): table[]?, tributary.Failure? read_page
local function open(stores, store, filter, options)
  local opened_at, working = os.time(), nil
  return function()
    local feed = working or store:changes(filter, stores:listing_options(options))
    local rows, _, failure = feed:page()
    working = rows and feed or working
    if options.from == "now" then -- a later "now" would miss what changed during the outage
      options.from = opened_at
    end
    return rows, failure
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
  local read_page, quiet_since = open(stores, store, arguments.filter, options), tributary.now()
  while true do
    local asked_at, began = tributary.now(), os.time()
    local rows = following.insist(read_page)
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
