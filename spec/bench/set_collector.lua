-- As docs/topics/leases.md advises.
return function()
  if _VERSION == "Lua 5.4" then
    collectgarbage("incremental", 110, 4)
  else
    collectgarbage("setpause", 104)
    collectgarbage("setstepmul", 1000)
  end
end
