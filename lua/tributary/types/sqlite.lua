---@meta tributary.sqlite.core
-- The SQLite C module, for editors and the type checker. This file is never loaded.

---Its other methods are described in core/binding/sqlite.c.
---@class tributary.core.Database
---@field close fun(self): true?, string?, tributary.Failure?
---@field [string] fun(self, timeout: number, ...): any, any, tributary.Failure?

---@class tributary.sqlite.core
---@field database fun(path: string): tributary.core.Database
local sqlite = {}

return sqlite
