-- As docs/topics/leases.md advises.
return function()
  if _VERSION == "Lua 5.4" then
    collectgarbage("incremental", 110, 4)
  else
    collectgarbage("setpause", 110)
    collectgarbage("setstepmul", 600)
  end
end
