-- A player of 4 KB, for the benchmarks of leases. No two are alike, as in a real game: LuaJIT hashes only
-- samples of a long string, and is slow to tell thousands of nearly equal ones apart.
return function()
  local items = {}
  for slot = 1, 72 do
    items[slot] = { name = "an item's name", slot = slot, durability = math.random(100, 999) }
  end
  return { frames = 0, items = items, notes = ("x"):rep(300) }
end
