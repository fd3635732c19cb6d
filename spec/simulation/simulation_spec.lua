local shell = require("spec.support.shell")

-- Its time is virtual, so it can give way to the specs that run on the clock.
local function simulate(...)
  return shell.run(shell.command("nice", shell.lua, "spec/simulation/main.lua", ...))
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

  -- Each search starts from a seed that has shown the violation. If a change to the library makes
  -- one slow, give it the seed that `main.lua 200000 1 SAFEGUARD` names.
  for _, case in ipairs({
    { "fence", 27, "ledger.lua" },
    { "epoch", 6, "ledger.lua" },
    { "ids", 1, "ledger.lua" },
    { "write_ids", 1, "ledger.lua" },
    { "refusal", 17, "ledger.lua" },
    { "caller", 96, "ledger.lua" },
    { "autosave", 1, "progress: a change was not stored in time" },
    { "telling", 1, "progress: a lease ended with a change unsaved" },
    { "lanes", 9, "progress: a server that could reach the store was taken" },
    { "notices", 1, "another has its record" },
    { "watchdog", 8, "progress: " },
    { "rewinding", 14, "" }, -- by progress or by liveness
    { "ending", 1, "liveness: " },
    { "undo", 8, "ledger.lua" },
    { "built_upon", 9, "ledger.lua" },
    { "waiting", 17, "ledger.lua" },
    { "remembering", 11, "ledger.lua" },
    { "must_exist", 19, "a message reached a player who did not exist" },
    { "brief", 8, "liveness: a record cannot be acquired" },
  }) do
    local safeguard, seed, violation = case[1], case[2], case[3]
    it("finds one without the safeguard " .. safeguard .. " #builds", function()
      local output, status = simulate(200000, seed, safeguard)
      assert.matches("^violation in seed %d+: [^\n]*" .. violation, output)
      assert.equal(1, status)
    end)
  end
end)
