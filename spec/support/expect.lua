-- Assertions on the library's three ways of saying no.
local assert = require("luassert")

local expect = {}

local function check_failure(code, text, failure)
  assert.is_table(failure)
  assert.equal(code, failure.code, failure.message)
  assert.equal(code .. ": ", failure.message:sub(1, #code + 2))
  assert.equal(failure.message, tostring(failure))
  assert.matches(text, failure.message, 1, true)
  return failure
end

-- A call returned nil, a message that has `text`, and a failure of that code.
function expect.failure(code, text, value, message, failure)
  assert.is_nil(value)
  check_failure(code, text, failure)
  assert.equal(failure.message, message)
  return failure
end

-- A call returned nil alone.
function expect.absent(...)
  assert.same({}, { ... })
end

-- `fn` raises a failure of that code.
function expect.raised(code, text, fn)
  local returned, failure = pcall(fn)
  assert.is_false(returned)
  return check_failure(code, text, failure)
end

-- `fn` raises a failure with exactly these diagnostics, each of which says what to do.
function expect.diagnostics(code, codes, fn)
  local found = {}
  for position, diagnostic in ipairs(expect.raised(code, codes[1], fn).diagnostics) do
    assert.matches("%S+ %S+.*%.$", diagnostic.message)
    assert.matches("%S+ %S+.*%.$", diagnostic.remediation)
    found[position] = diagnostic.code
  end
  assert.same(codes, found)
end

-- `fn` raises a string that has `text`, and blames a line of the spec.
function expect.misuse(text, fn)
  local returned, message = pcall(fn)
  assert.is_false(returned)
  assert.is_string(message)
  assert.matches("^[^:]*_spec%.lua:%d+: ", message)
  assert.matches(text, message, 1, true)
end

-- `fn` raises that very value.
function expect.propagates(value, fn)
  local returned, raised = pcall(fn)
  assert.is_false(returned)
  assert.is_true(rawequal(value, raised))
end

return expect
