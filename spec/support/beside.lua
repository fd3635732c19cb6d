-- Runs a command while this process goes on calling `frame`. It gives the output and the exit status.
local shell = require("spec.support.shell")

return function(command, frame)
  local marker = shell.folder() .. "/ended"
  local finish = shell.start(
    ("(%s) >%s.out 2>&1; status=$?; : >%s; cat %s.out; (exit $status)"):format(
      command,
      marker,
      marker,
      marker
    )
  )
  repeat
    frame()
    local file = io.open(marker)
  until file and file:close()
  return finish()
end
