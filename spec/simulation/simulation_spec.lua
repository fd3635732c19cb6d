local shell = require("spec.support.shell")

local function simulate(...)
  return shell.run(shell.command(shell.lua, "spec/simulation/main.lua", ...))
end

describe("the simulation", function()
  it("finds no violation, and plays the same history from the same seed", function()
    local output, status = simulate(4000, 1)
    assert.matches(
      "^4000 operations, %d%d+ transactions.* %d%d+ of them by transact.* %d%d+ gifts put back.* %d%d+ crashes: no violation",
      output
    )
    assert.same({ 0, output }, { status, (simulate(4000, 1)) })
  end)

  it("finds none with a crash at each yield in turn #once", function()
    assert.matches("no violation", (simulate(16, 3, "sweep")))
  end)

  for _, case in ipairs({
    { "fence", "ledger.lua" },
    { "epoch", "ledger.lua" },
    { "ids", "ledger.lua" },
    { "write_ids", "ledger.lua" },
    { "refusal", "ledger.lua" },
    { "caller", "ledger.lua" },
    { "autosave", "progress: a change was not stored in time" },
    { "telling", "progress: a lease ended with a change unsaved" },
    { "lanes", "progress: a server that could reach the store was taken" },
    { "notices", "another has its record" },
    { "watchdog", "progress: " },
    { "rewinding", "" }, -- by progress or by liveness
    { "ending", "liveness: " },
    { "undo", "ledger.lua" },
    { "built_upon", "ledger.lua" },
    { "waiting", "ledger.lua" },
    { "remembering", "ledger.lua" },
    { "must_exist", "a message reached a player who did not exist" },
    { "brief", "liveness: a record cannot be acquired" },
  }) do
    local safeguard, violation = case[1], case[2]
    it("finds one without the safeguard " .. safeguard .. " #builds", function()
      local output, status = simulate(200000, 1, safeguard)
      assert.matches("^violation in seed %d+: [^\n]*" .. violation, output)
      assert.equal(1, status)
    end)
  end
end)
