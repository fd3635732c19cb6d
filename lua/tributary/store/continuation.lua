-- The text that resumes a listing or a search: a provider's position, sealed by the core together with
-- its query. The seal catches mistakes, and is no secret. The query comes from the caller alone, so a
-- forged position only chooses where to go on among the rows that match it.
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")

local continuation = {}

local MAX_BYTES = 64 * 1024

---The part of a query that names its store. A path need not be UTF-8, which JSON must be.
---@param repository tributary.Repository
---@return string
function continuation.store_of(repository)
  return repository.format .. " " .. core.to_base64(repository:location())
end

---@param query table
---@param position string
---@return string
function continuation.of(query, position)
  return (assert(core.seal(assert(core.json.encode(query)), position)))
end

---@param query table
---@param text string
---@param max_bytes integer
---@return string? position
function continuation.position_of(query, text, max_bytes)
  return #text <= max_bytes and core.unseal(assert(core.json.encode(query)), text) or nil
end

---@return tributary.Failure
function continuation.refusal()
  return failures.new(
    "argument",
    "the continuation is damaged, or is that of another query",
    { reason = "continuation" }
  )
end

---A cursor whose continuations hold for `query` alone.
---@param query table all that decides its results, as JSON can hold it
---@param text string? where it starts
---@param open fun(position: string?): tributary.Pager?, tributary.Bookmark? gives nothing for a position that it cannot have made
---@return tributary.Cursor
function continuation.cursor(query, text, open)
  local position = text and continuation.position_of(query, text, MAX_BYTES)
  local fetch, bookmark
  if position or not text then
    fetch, bookmark = open(position)
  end
  if not fetch then
    return Cursor.failed(continuation.refusal())
  end
  return Cursor.new(fetch, bookmark and function()
    local reached, failure = bookmark()
    return reached and continuation.of(query, reached), failure
  end)
end

return continuation
