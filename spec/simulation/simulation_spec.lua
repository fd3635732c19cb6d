local shell = require("spec.support.shell")

local function simulate(...)
  return shell.run(shell.command(shell.lua, "spec/simulation/main.lua", ...))
end

describe("the simulation", function()
  it("finds no violation, and plays the same history from the same seed", function()
    local output, status = simulate(4000, 1)
    assert.matches(
      "^4000 operations, %d%d+ transactions.* %d%d+ gifts put back.* %d%d+ crashes: no violation",
      output
    )
    assert.same({ 0, output }, { status, (simulate(4000, 1)) })
  end)

  it("finds none with a crash at each yield in turn #once", function()
    assert.matches("no violation", (simulate(16, 3, "sweep")))
  end)

  for _, safeguard in ipairs({ "fence", "epoch", "ids", "write_ids", "refusal", "caller" }) do
    it("finds one without the safeguard " .. safeguard .. " #once", function()
      local output, status = simulate(200000, 1, safeguard)
      assert.matches(
        "^violation in seed %d+: spec/simulation/ledger.lua",
        (output:gsub("%S*/spec/", "spec/"))
      )
      assert.equal(1, status)
    end)
  end
end)
