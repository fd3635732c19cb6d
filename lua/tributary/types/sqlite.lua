---@meta tributary.sqlite.core
-- The SQLite C module, for editors and the type checker. This file is never loaded.

---Its other methods are described in core/binding/sqlite.c.
---@class tributary.core.Database
---@field close fun(self): true?, string?, tributary.Failure?
---@field full_path fun(self): string
---@field owes_checkpoint fun(self): boolean
---@field start_writer fun(self): tributary.core.Writer?
---@field [string] fun(self, timeout: number, ...): any, any, tributary.Failure?

---Its other methods are described in core/binding/sqlite_writer.c.
---@class tributary.core.Writer
---@field is_running fun(self): boolean
---@field descriptor fun(self): integer
---@field ring fun(self)
---@field hush fun(self)
---@field await fun(self, job: tributary.core.Job)
---@field withdraw fun(self, job: tributary.core.Job)
---@field stop fun(self): true?, string?, tributary.Failure?
---@field close fun(self)
---@field [string] fun(self, timeout: number, ...): tributary.core.Job?, string?, tributary.Failure?

---@class tributary.core.Job
---@field is_done fun(self): boolean
---@field finish fun(self): any, string?, tributary.Failure?

---@class tributary.sqlite.core
---@field database fun(path: string): tributary.core.Database
local sqlite = {}

return sqlite
