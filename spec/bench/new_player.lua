-- A player of 4 KB, for the benchmarks of leases.
return function()
  local items = {}
  for slot = 1, 72 do
    items[slot] = { name = "an item's name", slot = slot, durability = 100 + slot }
  end
  return { frames = 0, items = items, notes = ("x"):rep(300) }
end
