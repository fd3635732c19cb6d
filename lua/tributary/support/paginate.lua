-- Cuts values into pages of one size, for a source that can resume after any value.
local failures = require("tributary.support.failure")

---It reads one value ahead, so that the last page is known as such. A failure comes after the values
---before it.
---@generic T
---@param next_value fun(): T?, string?, tributary.Failure?
---@param size integer
---@param position_after fun(value: T, count: integer): string `count` values have been given
---@return tributary.Pager, tributary.Bookmark
return function(next_value, size, position_after)
  local waiting, last, count, has_ended, failure = {}, nil, 0, false, nil

  local function fetch()
    while not has_ended and #waiting <= size do
      local value, _
      value, _, failure = next_value()
      waiting[#waiting + 1], has_ended = value, value == nil
    end
    local page = waiting
    waiting = { page[size + 1] }
    page[size + 1] = nil
    if not page[1] then
      return failures.result(nil, failure)
    end
    last, count = page[#page], count + #page
    return page
  end

  return fetch,
    function()
      return (waiting[1] or failure) and position_after(last, count) or nil
    end
end
