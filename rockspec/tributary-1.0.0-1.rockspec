rockspec_format = "3.0"
package = "tributary"
version = "1.0.0-1"

-- To build or pack from a repository, put its git URL here. `luarocks make` does not use it.
source = { url = "git+file://.", tag = "v1.0.0" }

description = {
  summary = "Snapshots of application state in Azure Cosmos DB, with updates that are never lost",
  detailed = [[
    A Cosmos DB client and snapshot store for Lua 5.4, OpenResty and game servers. It reads and
    writes the documents of the .NET Mississippi Tributary provider, and has an embedded SQLite
    store with the same contract. It needs libcurl, OpenSSL 3, zstd and SQLite.
  ]],
  license = "MIT",
}

-- Lua 5.1 stands for LuaJIT 2.1. CMake finds the C libraries.
dependencies = { "lua >= 5.1, < 5.5", "lua ~= 5.2", "lua ~= 5.3", "argparse >= 0.6" }

build = {
  type = "cmake",
  variables = {
    LUA_INCLUDE_DIR = "$(LUA_INCDIR)",
    TRIBUTARY_LUA_DIR = "$(LUADIR)",
    TRIBUTARY_MODULE_DIR = "$(LIBDIR)",
    TRIBUTARY_ROCK_BIN_DIR = "$(BINDIR)",
    TRIBUTARY_COMMAND = "ON",
    TRIBUTARY_STATIC = "OFF",
  },
}
