-- Gives whole numbers from 1 to n. The same seed gives the same ones on every Lua.
return function(seed)
  return function(n)
    seed = seed * 48271 % 2147483647
    return math.floor(seed % n) + 1
  end
end
