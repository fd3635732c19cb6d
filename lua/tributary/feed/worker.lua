-- Does a follower's work: it performs what pace.lua and sharing.lua answer. Reading and sharing have rounds
-- of their own, so that a wait for a dead holder holds up no rows, and a slow handler no takeover.
local all = require("tributary.driver.all")
local Backoff = require("tributary.driver.backoff")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local Group = require("tributary.feed.group")
local new_cancellation = require("tributary.driver.cancellation")
local pace = require("tributary.feed.pace")
local Reader = require("tributary.feed.reader")
local Rounds = require("tributary.feed.rounds")
local sharing = require("tributary.feed.sharing")
local tables = require("tributary.support.tables")
local undecided = require("tributary.feed.undecided")

local now = core.now

---A span that this process follows. Without a name there is one, for the whole store.
---@class tributary.Track: tributary.Pace
---@field reader tributary.Reader
---@field share tributary.Share?

---@class tributary.Worker: tributary.PaceTerms
---@field source tributary.FeedSource
---@field group tributary.Group?
---@field tracks tributary.Track[]
---@field reading_rounds tributary.Rounds
---@field sharing_rounds tributary.Rounds
---@field progress tributary.Event pulsed after each read, and when it halts
---@field is_halted boolean?
---@field handling_in thread|true|nil while the handler runs
---@field trouble { failure: tributary.Failure, at: number, is_lasting: boolean }? the latest
---@field private handler function
---@field private given tributary.FollowOptions
---@field private logger tributary.Logger
---@field private cancel tributary.Cancellation
---@field private stillness tributary.Stillness
---@field private rebalance_at number
local Worker = {}
Worker.__index = Worker

local FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.25, 30

---@param source tributary.FeedSource
---@param handler function
---@param given tributary.FollowOptions with its defaults
---@param logger tributary.Logger
---@param group tributary.Group?
---@return tributary.Worker
function Worker.new(source, handler, given, logger, group)
  local self = setmetatable({
    source = source,
    handler = handler,
    given = given,
    logger = logger,
    group = group,
    interval = given.interval,
    backoff = Backoff.new(
      math.min(given.interval --[[@as number]], FIRST_BACKOFF_SECONDS),
      LONGEST_BACKOFF_SECONDS
    ),
    tracks = {},
    progress = Event.new(),
    cancel = new_cancellation(),
    stillness = {},
    rebalance_at = 0,
  }, Worker)
  given.on_corrupt = given.on_corrupt or self:log_corrupt()
  local function rounds(work, due_at)
    return Rounds.new(Call.background_driver(), {
      begin = bind(Worker.begin, self),
      work = function(call)
        work(self, call)
      end,
      due_at = bind(due_at, self),
      on_exit = bind(Worker.halt, self), -- each lease's own upkeep then lets go
    })
  end
  self.reading_rounds = rounds(Worker.read_due, Worker.read_at)
  self.sharing_rounds = rounds(Worker.rebalance, Worker.next_rebalance_at)
  return self
end

---@private
---@param level "warn"|"error"
---@param text string
function Worker:log(level, text)
  local name = self.given.name and ("the follower '%s'"):format(self.given.name) or "a follower"
  local subject = self.source.filter.snapshot_storage_name or "the store"
  self.logger[level](self.logger, ("%s of %s: %s"):format(name, subject, text))
end

---Blocking on one row would keep back every other, and a row that is mended arrives again.
---@private
---@return fun(failure: tributary.Failure)
function Worker:log_corrupt()
  return function(failure)
    self:log("error", "it passed over a row: " .. failure.message)
  end
end

---@package
---@return tributary.Call
function Worker:begin()
  local given = self.given
  return (
    Call.begin({
      timeout = given.timeout,
      cancel = self.cancel,
      headers = given.headers,
      context = given.context,
      hedge = given.hedge,
    })
  )
end

---A round in the background has a whole timeout for each step. A caller who stands in keeps its own.
---@private
---@param call tributary.Call
---@param more number? further seconds
---@return tributary.Call
function Worker:renewed(call, more)
  local is_own = call.cancel == self.cancel
  return is_own and call:with({ deadline = now() + call.timeout + (more or 0) }) or call
end

---@private
---@param level "warn"|"error"
---@param what string
---@param failure tributary.Failure
---@param is_lasting boolean `caught_up` does not wait for it to pass
function Worker:note_trouble(level, what, failure, is_lasting)
  if not self.is_halted and failure.code ~= "cancelled" then
    self.trouble = { failure = failure, at = now(), is_lasting = is_lasting }
    self:log(level, what .. " failed, and will be tried again: " .. failure.message)
  end
end

---@private
---@param what string
---@param failure tributary.Failure one of the store's
function Worker:report_store(what, failure)
  local is_lasting = not failures.is_transient(failure)
  if failure.reason == "closed" then
    self:halt()
  else
    self:note_trouble(is_lasting and "error" or "warn", what, failure, is_lasting)
  end
end

---@private
---@param what string
---@param raised any what the user's code raised, or failed with
function Worker:report_raised(what, raised)
  self:note_trouble("error", what, failures.adopt("invalid_operation", raised), false)
end

---@param track tributary.Track
---@param event tributary.PaceEvent
function Worker:tell(track, event)
  for field, value in pairs(pace.next(track, event, self, now()) or {}) do
    track[field] = value
  end
end

---@param entry tributary.Undecided
---@param wall integer
---@return boolean
local function may_yet_commit(entry, wall)
  return not undecided.is_overdue(entry, wall)
end

---@param position tributary.Position
---@param share tributary.Share?
function Worker:add_track(position, share)
  local reader = Reader.new(self.source, position, self.given, may_yet_commit)
  table.insert(self.tracks, tables.merge(pace.new(now()), { reader = reader, share = share }))
  self.reading_rounds:wake()
end

---@private
---@param rows table[]
---@return tributary.Failure?
function Worker:hand_over(rows)
  self.handling_in = coroutine.running() or true
  local returned, done, message, failure = pcall(self.handler, rows)
  self.handling_in = nil
  if not returned then
    return failures.adopt("invalid_operation", done)
  elseif done == false or (done == nil and message ~= nil) then
    return failures.adopt("invalid_operation", message or "it returned false", failure)
  end
end

---@private
---@param call tributary.Call
---@param track tributary.Track
---@return boolean
function Worker:may_follow(call, track)
  return (not track.share or Group.is_held(call, track.share)) and not self.is_halted
end

---Reads a page, and hands it over.
---@private
---@param call tributary.Call
---@param track tributary.Track
---@return tributary.PaceEvent event, tributary.Failure? failure of the store
function Worker:read_page(call, track)
  local group = self.group --[[@as tributary.Group]]
  local share = track.share
  local was_divided, failure, batch
  if share then
    was_divided, failure = group:divide(call, share)
  end
  if was_divided or not self:may_follow(call, track) then
    return { name = "unheld" }
  end
  if not failure then
    local moment = { at = now(), writes = share and Group.writes_of(share) }
    batch, failure = track.reader:read(call, moment, self.awaited_since)
  end
  if not batch then
    return { name = "failed" }, failure
  elseif not self:may_follow(call, track) then
    return { name = "unheld" }
  end

  local has_rows = batch.rows[1] ~= nil
  failure = has_rows and self:hand_over(batch.rows) or nil
  if failure then
    self:report_raised("its handler", failure)
    return { name = "failed" }
  end
  local caught_up = batch.progress.caught_up
  track.reader:accept(batch)
  if share then
    group:note(share, batch.position, caught_up.writes)
  end
  -- A save is a change too, and moves the position. So only rows call for one, and the rest waits for
  -- the lease's next write.
  if share and has_rows and not self.is_halted then
    Group.save(self:renewed(call), share)
  end
  return {
    name = batch.ends_pass and "passed" or "more",
    began = batch.pass.at,
    caught_up_at = caught_up.at,
  }
end

---One page of each track that is due. The handler gets one page at a time.
---@package
---@param call tributary.Call
function Worker:read_due(call)
  for _, track in ipairs(tables.merge(self.tracks)) do
    local step = self:renewed(call)
    if track.due <= now() and not self.is_halted and not step:is_over() then
      local returned, event, failure = pcall(self.read_page, self, step, track)
      if not returned then
        self:report_raised("reading", event)
      elseif failure then
        self:report_store("reading", failure)
      end
      self:tell(track, returned and event or { name = "failed" })
    end
    if track.share and Group.has_ended(track.share) then
      self.tracks = tables.without(self.tracks, { track })
      self.rebalance_at = Group.is_divided(track.share) and 0 or self.rebalance_at
      self.sharing_rounds:wake()
    end
    self.progress:pulse()
  end
end

---@package
---@return number?
function Worker:read_at()
  local due
  for _, track in ipairs(self.is_halted and {} or self.tracks) do
    due = math.min(due or track.due, track.due)
  end
  return due
end

---@private
---@param call tributary.Call
---@return tributary.Failure?
function Worker:take_a_share(call)
  local group = self.group --[[@as tributary.Group]]
  local before = self.stillness
  self.stillness = {} -- while this process cannot reach the store, the holders may not either
  local leaves, first = group:survey(call)
  if not leaves then
    return first
  end
  self.stillness = sharing.watch(before, leaves, now())
  local chosen = sharing.choose(leaves, self.stillness, now(), 2 * core.jitter() - 1)
  call = self:renewed(call, self.given.duration)
  all.each(#chosen, call.blocking and 1 or nil, function(position)
    local share, failure = group:take(call, chosen[position] --[[@as tributary.Leaf]])
    if share then
      self:add_track(share.position, share)
      Group.save(call, share) -- so that the others count it as this process's
    end
    first = first or failure
  end, call)
  return first
end

---@package
---@param call tributary.Call
function Worker:rebalance(call)
  self.rebalance_at = now() + self.given.duration / 2 * (0.5 + core.jitter() / 2)
  local returned, failure = pcall(self.take_a_share, self, call)
  if not returned then
    self:report_raised("sharing its ranges", failure)
  elseif failure then
    self:report_store("sharing its ranges", failure)
  end
  self.progress:pulse()
end

---@package
---@return number?
function Worker:next_rebalance_at()
  return self.group and not self.is_halted and self.rebalance_at or nil
end

---It starts nothing more, and cancels its requests. A handler that is running goes on.
function Worker:halt()
  self.is_halted = true
  self.cancel:cancel()
  self.reading_rounds:wake()
  self.sharing_rounds:wake()
  self.progress:pulse()
end

return Worker
