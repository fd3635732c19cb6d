-- Reading a cursor as a web service does: a new one for each page.
local assert = require("luassert")
local core = require("tributary.core")

local pages = {}

local CHECKSUM_BYTES = 9

-- `open(options)` gives a cursor, and `between(values)` is called after each page.
function pages.drain(open, page_size, between)
  local values, continuation = {}, nil
  for _ = 1, 1000 do
    local page
    page, continuation = assert(open({ page_size = page_size, continuation = continuation }):page())
    assert.is_true(#page <= page_size)
    for _, value in ipairs(page) do
      values[#values + 1] = value
    end
    if not continuation then
      return values
    end
    assert.matches("^[A-Za-z0-9_-]+$", continuation)
    if between then
      between(values)
    end
  end
  error("the pages never ended")
end

-- Runs `fn` while every continuation that is made has `position` in it, and a good checksum. Anyone
-- who has read the source can make such a one.
function pages.forging(position, fn)
  local continuations = require("tributary.store.continuation")
  local honest = continuations.of
  function continuations.of(query)
    return honest(query, position)
  end
  local _, forged = fn()
  continuations.of = honest
  return assert(forged)
end

function pages.position_in(continuation)
  local text = continuation:gsub("[-_]", { ["-"] = "+", ["_"] = "/" })
  return core.from_base64(text .. ("="):rep(-#text % 4)):sub(1, -CHECKSUM_BYTES - 1)
end

return pages
