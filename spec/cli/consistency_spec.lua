local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")

describe("tributary check #once", function()
  local gateway = fixtures.gateway()

  for _, level in ipairs({ "Session", "Eventual" }) do
    it("names an account's consistency level of " .. level, function()
      gateway:create_container("db", "saves", { paths = { "/snapshotPartitionKey" }, version = 2 })
      gateway:configure({
        locations = { id = "gateway", userConsistencyPolicy = { defaultConsistencyLevel = level } },
      })
      local output = shell.run(
        shell.command(
          "env",
          "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string,
          shell.lua,
          "lua/bin/tributary",
          "check",
          "cosmos:db/saves"
        )
      )
      assert.matches(level, output)
    end)
  end
end)
