local expect = require("spec.support.expect")
local shell = require("spec.support.shell")
local tributary = require("tributary")

describe("a lack of memory", function()
  -- A sanitizer cannot start under the limit.
  it("does not make a valid state of 16 MB corrupt #builds", function()
    local path = shell.folder() .. "/game.db"
    local OPEN = [[
      local tributary = require("tributary")
      local TYPE = { name = "A.B.C.V1", history = false, compression = "zstd" }
      local states = assert(tributary.open("sqlite:" .. ..., { types = { TYPE } })):states(TYPE.name)
    ]]
    shell.check(shell.script(OPEN .. [[
      local state, item = {}, { a = 1 }
      for position = 1, 2000000 do
        state[position] = item
      end
      assert(states:save({ entity_id = "p", state = state }))]], path))
    local load = shell.script(
      OPEN
        .. [[
      local record, _, failure = states:load("p")
      io.write(record and #record.state or failure.code .. " " .. tostring(failure.reason))]],
      path
    )
    assert.equal("unavailable memory", shell.check("ulimit -v 200000; " .. load))
    assert.equal("2000000", shell.check(load))
  end)

  it("in a serializer of your own blames neither the stored state nor the new one", function()
    local problem
    local function convert(value)
      return problem and error(problem, 0) or value
    end
    local TYPE = {
      name = "A.B.C.V1",
      history = false,
      serializer = { encode = convert, decode = convert },
      data_content_type = "text/plain",
    }
    local states = tributary.open("sqlite::memory:", { types = { TYPE } }):states(TYPE.name)
    local record = assert(states:save({ entity_id = "p", state = "text" }))
    problem = "not enough memory"
    assert.equal("memory", expect.failure("unavailable", "decode", states:load("p")).reason)
    assert.equal("memory", expect.failure("unavailable", "encode", states:save(record)).reason)
    problem = "bad byte"
    expect.failure("corrupt", "bad byte", states:load("p"))
  end)
end)
