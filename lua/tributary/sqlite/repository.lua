-- Snapshots in a SQLite file. Reads run at once. In a loop or nginx, changes go to a writer's thread.
local Backoff = require("tributary.driver.backoff")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local entries = require("tributary.sqlite.entries")
local failures = require("tributary.support.failure")
local key_parts = require("tributary.support.key_parts")
local search = require("tributary.sqlite.search")
local sqlite = require("tributary.sqlite.core")
local tables = require("tributary.support.tables")
local Writer = require("tributary.sqlite.writer")

local ngx = package.loaded.ngx

---@class tributary.SqliteRepository: tributary.Repository
---@field in_memory boolean
---@field private name string its path; or, in memory, a name of its own
---@field private is_shared boolean?
---@field private is_plain_file boolean? a second connection would find the same store
---@field private database tributary.core.Database?
---@field private writer tributary.SqliteWriter?
local Repository = { format = "sqlite" }
Repository.__index = Repository

local BACKOFF = Backoff.new(0.001, 0.025)
local VERSIONS_IN_A_STEP = 100
local CHANGES = { write = true, delete = true, add_feed = true, create = true }

---@param path string
---@return tributary.SqliteRepository
function Repository.new(path)
  local database = sqlite.database(path)
  return setmetatable({
    database = database,
    name = path == ":memory:" and ("%s at %.17g"):format(tostring(database), core.now()) or path,
    in_memory = path == ":memory:",
    is_plain_file = path ~= ":memory:" and not path:find("^file:"),
  }, Repository)
end

function Repository:location()
  return self.is_plain_file and self.database and self.database:full_path() or self.name
end

---@return tributary.Failure
local function closed()
  return failures.new(
    "invalid_operation",
    "the store is closed, since its host was stopped",
    { reason = "closed" }
  )
end

---nginx's master is about to fork, and its workers must not inherit an open file.
---@return boolean
local function is_in_master()
  return ngx ~= nil and ngx.get_phase() == "init"
end

---@private
---@return tributary.SqliteWriter?
function Repository:running_writer()
  if self.writer and not self.writer:is_running() then
    self.writer:stop() -- it is the parent's
    self.writer = nil
  end
  return self.writer
end

---Whether others would be held up while this call waited for the disk.
---@private
---@param call tributary.Call
---@return boolean
function Repository:should_yield(call)
  local driver = self.is_plain_file and self.database and call:find_driver()
  return driver and not (driver.blocks or driver.is_brief or is_in_master()) or false
end

---The writer for a call that should yield. Without a thread, a slow save is better than none.
---@private
---@param call tributary.Call
---@return tributary.SqliteWriter?
function Repository:writer_for(call)
  if not self:should_yield(call) then
    return nil
  end
  self.writer = self:running_writer() or Writer.start(self.database)
  return self.writer
end

---Once there is a writer, it makes every change. That keeps them in order, and keeps this host's
---two connections from writing at the same instant, which older SQLites can get wrong.
---@private
---@param lock_timeout number
---@param method string
---@param ... any
---@return any, any, tributary.Failure?
function Repository:attempt(lock_timeout, method, ...)
  local database = self.database --[[@as tributary.core.Database]]
  local writer = CHANGES[method] and self:running_writer()
  if writer then
    return writer:run_blocking(lock_timeout, method, ...)
  elseif method == "create" then
    return database:open(lock_timeout, true)
  end
  return database[method](database, lock_timeout, ...)
end

---Runs a method while the caller waits, and yields only for another writer's lock.
---@param call tributary.Call
---@param method string
---@param ... any
---@return any, any, tributary.Failure?
function Repository:run(call, method, ...)
  if call.refusal then
    return failures.pass(call.refusal)
  end
  local can_wait, locked = call:find_driver() ~= nil, nil
  for _ in BACKOFF:attempts(call) do
    if not self.database or call:is_cancelled() then
      break
    end
    local result, message, failure = self:attempt(can_wait and 0 or call:remaining(), method, ...)
    if is_in_master() and not self.in_memory then
      self.database:close()
    end
    if not failure then
      return result
    elseif failure.reason ~= "locked" or not can_wait then
      return nil, message, failure
    end
    locked = failure
  end
  if self.database then
    return failures.pass(call:is_cancelled() and failures.cancelled() or locked)
  end
  return failures.pass(closed())
end

---Runs one of the `CHANGES`, on the writer's thread if the call should yield.
---@param call tributary.Call
---@param method "write"|"delete"|"add_feed"|"create"
---@param ... any
---@return any, any, tributary.Failure?
function Repository:change(call, method, ...)
  if not self:running_writer() and self:should_yield(call) then
    -- The writer takes its path from the open file, in case the process has changed its folder.
    local _, _, failure = self:run(call, "open", false)
    if failure and not (method == "create" and failure.code == "not_found") then
      return failures.pass(failure)
    end
  end
  local writer = self:writer_for(call)
  if not writer then
    return self:run(call, method, ...)
  end
  local result, failure = writer:run(call, method, ...)
  if failure and failure.reason == "locked" and not self.database then
    failure = closed()
  end
  return failures.result(result, failure)
end

---@param call tributary.Call
---@param create boolean
---@return true? ready, string? message, tributary.Failure? failure
function Repository:initialize(call, create)
  if create then
    local ready, message, failure = self:change(call, "create")
    if not ready or not self.writer then
      return ready, message, failure
    end
  end
  return self:run(call, "open", false)
end

---Has the writer make the last checkpoint, so that `close` need not wait for the disk. If that
---fails, `close` tries again and reports it.
---@param call tributary.Call
function Repository:prepare_to_close(call)
  local owes = self:running_writer() or self.database and self.database:owes_checkpoint()
  local writer = owes and self:writer_for(call)
  if writer then
    writer:run(call, "checkpoint")
  end
end

---A repository on the same memory, which lasts until nobody refers to it.
---@return tributary.SqliteRepository
function Repository:share()
  self.is_shared = true
  return setmetatable({ database = self.database, name = self.name, in_memory = true }, Repository)
end

---@return true? closed, string? message, tributary.Failure? failure of the last checkpoint
function Repository:close()
  local database, writer = self.database, self.writer
  self.database, self.writer = nil, nil
  local failure = writer and writer:stop()
  if database and not self.is_shared then
    failure = select(3, database:close()) or failure
  end
  return failures.result(true, failure)
end

---@private
---@return tributary.Envelope? envelope, string? message, tributary.Failure? failure
function Repository:highest(call, stream, lowest, highest)
  local row, message, failure = self:run(call, "find", stream, lowest, highest)
  if failure then
    return nil, message, failure
  elseif row then
    row.key, row.version, row.reducer_hash = stream:at(row.version), nil, stream.reducers_hash
  end
  return row
end

function Repository:read(call, key, terms)
  local envelope, message, failure = self:highest(call, key.stream, key.version, key.version)
  if envelope and envelope.etag == terms.if_none_match then
    return false
  end
  return envelope, message, failure
end

function Repository:latest(call, stream, terms)
  return self:highest(call, stream, terms.newer_than or 0, terms.at_most)
end

function Repository:write(call, key, envelope, terms)
  return self:change(call, "write", key, envelope, terms.if_absent, terms.if_match)
end

function Repository:delete(call, key, terms)
  local done, _, failure = self:change(call, "delete", key.stream, { key.version }, terms.if_match)
  return failures.result(done and done.removed, failure)
end

---Each step is a transaction of its own, so that the log stays short and others get their turn.
function Repository:delete_listed(call, stream, listing)
  local versions, first, removed = listing.versions, 1, 0
  while versions[first] do
    if first > 1 then
      call:give_way()
    end
    local last = math.min(first + VERSIONS_IN_A_STEP - 1, #versions)
    local done, _, failure =
      self:change(call:renew(), "delete", stream, { tables.unpack(versions, first, last) })
    if failure then
      failure.removed = removed
      return failures.pass(failure)
    end
    first, removed = first + done.handled, removed + done.removed
  end
  return removed
end

---@private
---@param call tributary.Call
---@return tributary.RunReader
function Repository:runs(call)
  return function(after, after_version)
    return self:run(call:renew(), "list", after, after_version)
  end
end

function Repository:list(call, stream, terms)
  local filter, versions, times = key_parts.of(stream), {}, {}
  local listed, message, failure = Cursor.new(entries.by_run(self:runs(call), filter, terms)):all()
  if not listed then
    return nil, message, failure
  end
  for position, entry in ipairs(listed) do
    versions[position], times[entry.key.version] = entry.key.version, entry.modified_at
  end
  return { versions = versions, times = times }
end

function Repository:entries(call, filter, terms)
  return entries.pages(self:runs(call), filter, terms)
end

function Repository:find(call, type_key, wanted, terms)
  return search.pages(call, function(last, limit)
    return self:run(call, "search", type_key, wanted, last, limit)
  end, wanted.limit or math.huge, terms)
end

function Repository:count(call, type_key, wanted)
  return search.count(call, function(last)
    return self:run(call, "count", type_key, wanted, last)
  end)
end

---Loaded at first use, since most programs follow nothing.
local function feed()
  return require("tributary.sqlite.feed")
end

function Repository.feed_spans()
  return { { min = "", max = "FF" } }
end

function Repository:start_feed(call, from, terms)
  return failures.result(feed().start(self, call, from, terms))
end

function Repository.clip_feed(_, position)
  return position
end

function Repository:read_feed(call, position, filter, terms)
  return failures.result(feed().read(self, call, position, filter, terms))
end

function Repository:feed_lag(call, position)
  return failures.result(feed().lag(self, call, position))
end

function Repository.session_token()
  return nil
end

return Repository
