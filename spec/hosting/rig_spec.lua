local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local function new_player()
  return { gold = 0 }
end

describe("a rig", function()
  it("plays an outage, a lost reply and a second server on sqlite::memory:", function()
    local TYPE =
      { name = "A.B.C.V1", history = false, leases = { duration = 0.1 }, default = new_player }
    local host = assert(tributary.open("sqlite::memory:", { types = { TYPE } }))
    local rig, lease = tributary.rig(host), host:states(TYPE.name):acquire("p")
    local second = rig:second_server()
    lease.state.gold = 1
    rig:outage(true)
    expect.failure("unavailable", "outage", lease:save())
    assert.equal(0, second:states(TYPE.name):load("p").state.gold)
    rig:outage(false)
    rig:lose_reply()
    assert(lease:save() and host:stop())
    assert.equal(1, second:states(TYPE.name):acquire("p").state.gold)
    tributary.rig(second):lose_reply()
    local store = second.services:get("snapshot_storage_provider")
    expect.failure("outcome_unknown", "", store:write(fixtures.stream():at(1), { data = "" }))
    assert(store:read(fixtures.stream():at(1)))
  end)
end)
