-- The text that resumes a listing or a search: a provider's position, and a checksum that ties it to
-- its query. The checksum catches mistakes, and is no secret. A forged position is harmless, since the
-- query comes from the caller alone, and a position only says where in its results to go on.
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")

local continuation = {}

local CHECKSUM_BYTES, CHECKSUM_PRIME = 8, 2 ^ 31 - 1
local MAX_BYTES = 64 * 1024
local TO_URL = { ["+"] = "-", ["/"] = "_", ["="] = "" }
local FROM_URL = { ["-"] = "+", ["_"] = "/" }

---@param query table
---@param position string
---@return string
local function checksum(query, position)
  local text, sum = assert(core.json.encode(query)) .. position, 1
  for at = 1, #text do
    sum = (sum * 257 + text:byte(at)) % CHECKSUM_PRIME
  end
  return ("%08x"):format(sum)
end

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
  return (core.to_base64(checksum(query, position) .. position):gsub("[+/=]", TO_URL))
end

---@param query table
---@param text string
---@param max_bytes integer
---@return string? position
function continuation.position_of(query, text, max_bytes)
  local bytes = #text <= max_bytes
    and core.from_base64(text:gsub("[-_]", FROM_URL) .. ("="):rep(-#text % 4))
  local position = bytes and bytes:sub(CHECKSUM_BYTES + 1)
  return position and continuation.of(query, position) == text and position or nil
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
