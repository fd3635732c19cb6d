-- As docs/game-servers.md advises.
return function()
  if _VERSION == "Lua 5.4" then
    collectgarbage("incremental", 115, 10)
  else
    collectgarbage("setpause", 115)
  end
end
