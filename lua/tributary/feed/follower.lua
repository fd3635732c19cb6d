-- A follower as its user sees it.
local Backoff = require("tributary.driver.backoff")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local Feed = require("tributary.support.feed")
local Group = require("tributary.feed.group")
local key_parts = require("tributary.support.key_parts")
local lag_after = require("tributary.feed.lag")
local logger = require("tributary.support.logger")
local start = require("tributary.feed.start")
local tables = require("tributary.support.tables")
local Worker = require("tributary.feed.worker")

local now = core.now

---@class tributary.FollowOptions: tributary.ChangesOptions
---@field interval? number seconds between polls; the default is 1
---@field name? string its positions are stored, and processes of that name share the ranges
---@field checkpoints? tributary.Host whose store keeps them
---@field duration? number of its leases; the default is 10

---@class tributary.Follower
---@field _worker tributary.Worker
---@field _hosts tributary.Resolver[] of the hosts that stop it when they stop
---@field _waits table<tributary.Call, true> of `caught_up`
local Follower = { __name = "tributary.follower" }
Follower.__index = Follower

local OPTIONS =
  { interval = "period", name = "string", checkpoints = "tributary.host", duration = "period" }

local DEFAULTS = { interval = 1, duration = 10 }
local LONGEST_NAME = 40
local LOOKS_AT_OTHERS = Backoff.new(0.05, 1)
local SECONDS_BETWEEN_LOOKS = 0.05
local FOREIGN = { continuation = true, container_replaced = true }

---@param given tributary.FollowOptions
local function check_options(given)
  local name = given.name
  Feed.check_from(given.from)
  if name and (#name > LONGEST_NAME or not name:find("^[A-Za-z0-9_.-]+$")) then
    check.misuse("name must be 1 to %d letters, digits, '-', '_' and '.'", LONGEST_NAME)
  elseif name and given.continuation then
    check.misuse("name excludes continuation, since a named follower stores its own positions")
  elseif not name and (given.checkpoints or given.duration) then
    check.misuse("checkpoints and duration need a name")
  end
end

---Makes the follower's first record, or checks that its records are for this store.
---@param call tributary.Call
---@param worker tributary.Worker
---@return tributary.Failure?
local function join(call, worker)
  local leaves, failure = nil, call.refusal or key_parts.check(worker.source.filter)
  if not failure then
    leaves, failure = worker.group:survey(call)
  end
  if leaves then
    failure = select(2, worker.source:fetch("feed_lag", call, leaves[1].position.at))
  end
  return failure and FOREIGN[failure.reason] and worker.group:foreign_position() or failure
end

---@param follower tributary.Follower
---@param is_running true?
local function enlist(follower, is_running)
  for _, services in ipairs(follower._hosts) do
    services._followers[follower] = is_running
  end
end

---@param source tributary.FeedSource
---@param handler function
---@param call tributary.Call
---@param options tributary.FollowOptions
---@return tributary.Follower? follower, tributary.Failure? failure
local function new(source, handler, call, options)
  check.argument(handler, "function", "handler")
  check_options(options)
  if (call:find_driver() or {}).will_fork then
    failures.raise(
      "invalid_operation",
      "nothing runs in the background of init_by_lua: follow in a worker"
    )
  end
  local given, services =
    tables.merge(DEFAULTS, options, { headers = call.headers }), source.store._services
  local log, keeper =
    logger.shield(services:get("logger")), given.checkpoints and given.checkpoints.services
  local store = keeper and keeper:get("snapshot_storage_provider") or source.store
  local group = given.name and Group.new(source, store, log, given)
  local worker = Worker.new(source, handler, given, log, group or nil)

  local position, failure
  if group then
    failure = join(call, worker)
  else
    position, failure = start.position(call, source, given)
  end
  if failure then
    return nil, failure
  end
  local follower =
    setmetatable({ _worker = worker, _hosts = { services, keeper }, _waits = {} }, Follower)
  enlist(follower, true)
  if position then
    worker:add_track(position)
  end
  worker.sharing_rounds:wake()
  return follower
end

---@return tributary.Failure
local function stopped()
  return failures.new("invalid_operation", "the follower has been stopped", { reason = "closed" })
end

---@param worker tributary.Worker
---@return boolean
local function is_inside_handler(worker)
  return worker.handling_in == (coroutine.running() or true)
end

---@param worker tributary.Worker
---@param leaf tributary.Leaf
---@return tributary.Track?
local function track_of(worker, leaf)
  for _, track in ipairs(worker.tracks) do
    if track.share.id == leaf.id and not Group.has_ended(track.share) then
      return track
    end
  end
end

---Whether the spans of other processes have caught up. Each has, once nothing follows its stored position.
---On a busy store something always does, so it also has once its holder says so of a read that began later.
---@param call tributary.Call
---@param worker tributary.Worker
---@param seen table<string, integer|true> for each span, its record's writes at the first look; or true, once it has
---@return boolean? have_all, tributary.Failure? failure
local function have_others_caught_up(call, worker, seen)
  local leaves, failure = worker.group:survey(call)
  local have_all = true
  for _, leaf in ipairs(leaves or {}) do
    local first, track = seen[leaf.id] or leaf.writes, track_of(worker, leaf)
    local has = first == true
      or leaf.caught_up_after > first
      or track and track.caught_up_at >= call.started
    if not has and not track and not failure and not next(leaf.position.undecided) then
      local lag
      lag, failure = lag_after(call, worker.source, leaf.position)
      has = lag == 0
    end
    seen[leaf.id], have_all = has or first, have_all and has == true
  end
  return not failure and have_all, failure
end

---@param worker tributary.Worker
---@param since number
---@return boolean
local function have_own_caught_up(worker, since)
  for _, track in ipairs(worker.tracks) do
    if track.caught_up_at < since and not (track.share and Group.has_ended(track.share)) then
      return false
    end
  end
  return true
end

---@param worker tributary.Worker
---@param call tributary.Call
---@return tributary.Failure?
local function await_catching_up(worker, call)
  local seen, looks, look_at = {}, 0, 0
  for _, track in ipairs(worker.tracks) do
    worker:tell(track, { name = "awaited" })
  end
  worker.reading_rounds:wake()
  while true do
    worker.sharing_rounds:stand_in(call)
    worker.reading_rounds:stand_in(call)
    if worker.is_halted then
      return stopped()
    elseif have_own_caught_up(worker, call.started) and now() >= look_at then
      local have_all, failure = true, nil ---@type boolean?, tributary.Failure?
      if worker.group then
        have_all, failure = have_others_caught_up(call, worker, seen)
      end
      if have_all or failure and not failures.is_transient(failure) then
        return failure and worker.is_halted and stopped() or failure
      end
      looks = looks + 1
      look_at = now() + LOOKS_AT_OTHERS:delay(looks)
    end
    local trouble = worker.trouble and worker.trouble.at >= call.started and worker.trouble
    if trouble and trouble.is_lasting then
      return trouble.failure
    elseif call:is_over() then
      local why = trouble and ", after " .. trouble.failure.message or ""
      return call:ending("while it waited for the follower" .. why)
    end
    local due = math.min(call.deadline, now() + SECONDS_BETWEEN_LOOKS)
    call:driver():wait(worker.progress, worker.reading_rounds:next_turn(call, due), call)
  end
end

---Tells the worker of the latest wait. One whose caller was killed counts until its deadline.
---@param follower tributary.Follower
local function review_waits(follower)
  local latest
  for call in pairs(follower._waits) do
    follower._waits[call] = call:remaining() > 0 or nil
    latest = math.max(latest or call.started, call.started)
  end
  follower._worker.awaited_since = latest
end

---Waits until all that was written before this call has been handled, by whichever process. In a plain
---script, where nothing runs in the background, it does that work itself.
---@param options? tributary.CallOptions
---@return true? caught_up, string? message, tributary.Failure? failure
function Follower:caught_up(options)
  local worker, call = self._worker, Call.begin(options)
  if is_inside_handler(worker) then
    failures.raise("invalid_operation", "a handler cannot wait for its own follower")
  elseif call.refusal then
    return failures.pass(call.refusal)
  end
  call:driver()
  self._waits[call] = true
  review_waits(self)
  local returned, failure = pcall(await_catching_up, worker, call)
  self._waits[call] = nil
  review_waits(self)
  return failures.result(true, tables.finally(nil, returned, failure))
end

---About how many changes are yet to be handled, by all the processes of its name.
---@param options? tributary.CallOptions
---@return integer? lag, string? message, tributary.Failure? failure
function Follower:lag(options)
  local worker, call = self._worker, Call.begin(options)
  local places, failure = nil, call.refusal or worker.is_halted and stopped() or nil
  if not failure and worker.group then
    places, failure = worker.group:survey(call)
  elseif not failure then
    places = { worker.tracks[1].reader }
  end
  local total = 0
  for _, place in ipairs(places or {}) do
    local track = worker.group and track_of(worker, place --[[@as tributary.Leaf]])
    local lag, unread = lag_after(call, worker.source, (track and track.reader or place).position)
    if not lag then
      return failures.pass(unread)
    end
    total = total + lag
  end
  return failures.result(total, failure)
end

---For its host: it starts nothing more, though `stop` is still to come.
function Follower:_halt()
  self._worker:halt()
end

---Ends it. It waits for a handler that is running, stores the positions, and lets go of its ranges.
---@param options? tributary.CallOptions
---@return true? stopped, string? message, tributary.Failure? failure
function Follower:stop(options)
  local worker, call = self._worker, Call.begin(options)
  if call.refusal then
    return failures.pass(call.refusal)
  end
  worker:halt()
  local failure
  if not is_inside_handler(worker) then
    failure = worker.reading_rounds:await_end(call:within(call.timeout / 2))
  end
  local unreleased = worker.group and worker.group:close(call)
  enlist(self, nil)
  return failures.result(true, failure or unreleased)
end

function Follower:__close()
  self:stop()
end

return { OPTIONS = OPTIONS, new = new }
