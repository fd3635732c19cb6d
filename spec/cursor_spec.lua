local Cursor = require("tributary.support.cursor")
local expect = require("spec.support.expect")
local failures = require("tributary.support.failure")

describe("a cursor's page", function()
  -- A page may be a failure.
  local function source(...)
    local pages, fetched = { ... }, 0
    return function()
      fetched = fetched + 1
      if failures.is(pages[fetched]) then
        return failures.pass(pages[fetched])
      end
      return pages[fetched]
    end, function()
      return pages[fetched + 1] and "after " .. fetched
    end
  end

  it("comes with the continuation after it, and passes over empty pages", function()
    local cursor = Cursor.new(source({ 1, false }, {}, {}, { 3 }, { 4 }))
    assert.same({ { 1, false }, "after 1" }, { cursor:page() })
    assert.same({ { 3 }, "after 4" }, { cursor:page() })
    assert.same({ { 4 } }, { cursor:page() })
    assert.same({ {} }, { cursor:page() })
  end)

  it("is what next has left", function()
    local cursor = Cursor.new(source({ 1, 2, 3 }, { 4 }))
    assert.equal(1, cursor:next())
    assert.same({ { 2, 3 }, "after 1" }, { cursor:page() })
    assert.equal(4, cursor:next())
  end)

  it("fails for good once its source has", function()
    local cursor = Cursor.new(source({ 1 }, failures.new("timeout", "late"), { 2 }))
    assert.same({ { 1 }, "after 1" }, { cursor:page() })
    expect.failure("timeout", "late", cursor:page())
    expect.failure("timeout", "late", cursor:page())
  end)

  it("is refused where nothing can resume, and takes no value", function()
    local cursor = Cursor.new((source({ 1 }, { 2 })))
    local failure = expect.failure("invalid_operation", "no continuations", cursor:page())
    assert.equal("not_resumable", failure.reason)
    assert.same({ 1, 2 }, cursor:all())
  end)
end)
