-- A server needs no window, sound or input.
function love.conf(settings)
  for name in pairs(settings.modules) do
    settings.modules[name] = name == "event" or name == "timer"
  end
end
