-- A disk whose syncs can be counted, held up and failed, in a process that preloads held_sync.c.
local shell = require("spec.support.shell")

local Disk = {}
Disk.__index = Disk

local LIBRARY = os.getenv("TRIBUTARY_SPEC_JIT_CPATH"):gsub("jit/%?.*", "5.4/spec/libheld_sync.so")

function Disk.new(folder)
  shell.write(folder .. "/syncs", "")
  return setmetatable({ folder = folder }, Disk)
end

-- What goes before the command of that process.
function Disk:prefix()
  return ('LD_PRELOAD="$LD_PRELOAD %s" HELD_SYNC=%s '):format(LIBRARY, shell.quote(self.folder))
end

-- A letter for each sync since `forget`: m on the main thread, and t on another.
function Disk:syncs()
  return shell.read(self.folder .. "/syncs")
end

function Disk:forget()
  shell.write(self.folder .. "/syncs", "")
end

function Disk:hold()
  self:forget()
  shell.write(self.folder .. "/hold", "")
end

function Disk:release()
  assert(os.remove(self.folder .. "/hold"))
end

function Disk:fail_once()
  shell.write(self.folder .. "/fail", "")
end

return Disk
