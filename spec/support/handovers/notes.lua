-- How the processes of a handover spec tell each other things: files in one folder. A frame can
-- look for one without waiting, in a loop and in nginx alike.
local json = require("tributary").json

local notes = {}

-- A reader never sees half of one.
function notes.write(folder, name, value)
  local path = folder .. "/" .. name
  local file = assert(io.open(path .. ".part", "wb"))
  assert(file:write(assert(json.encode(value))))
  assert(file:close())
  assert(os.rename(path .. ".part", path))
end

function notes.read(folder, name)
  local file = io.open(folder .. "/" .. name, "rb")
  if not file then
    return nil
  end
  local text = file:read("*a")
  file:close()
  return assert(json.decode(text))
end

return notes
