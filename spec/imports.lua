-- lua spec/imports.lua BUILD: fails on an import that runs the wrong way, or in a circle. For C it
-- goes by the includes, and by the symbols that each object file of that build takes from another.
local LUA_LAYERS = {
  "cli",
  "adapters",
  "init",
  "hosting",
  "state",
  "feed",
  "change",
  "lease",
  "record",
  "store",
  "cosmos sqlite",
  "credentials",
  "driver",
  "support",
}
local C_LAYERS =
  { "binding", "feed", "query", "cosmos curl sqlite system", "model http", "json", "support" }
-- The SQLite module is loaded without the Cosmos half.
local APART = {
  ["binding/sqlite"] = { cosmos = true, curl = true },
  ["binding/sqlite_search"] = { cosmos = true, curl = true },
  ["binding/sqlite_writer"] = { cosmos = true, curl = true },
}

local problems = {}

local function lines_of(command)
  return assert(io.popen(command)):lines()
end

local function add(graph, from, to)
  graph[from] = graph[from] or {}
  graph[from][to] = from ~= to or nil
end

local function check_layers(graph, layers)
  local ranks = {}
  for rank, names in ipairs(layers) do
    for name in names:gmatch("%S+") do
      ranks[name] = rank
    end
  end
  for from, imports in pairs(graph) do
    for to in pairs(imports) do
      local above, below = from:match("^[^/]+"), to:match("^[^/]+")
      local runs_down = (ranks[above] or math.huge) < (ranks[below] or 0)
      if (above ~= below and not runs_down) or (APART[from] or {})[below] then
        problems[#problems + 1] = ("%s imports %s"):format(from, to)
      end
    end
  end
end

local function check_circles(graph)
  local finished, trail = {}, {}
  local function visit(name)
    for position, open in ipairs(trail) do
      if open == name then
        problems[#problems + 1] = ("a circle: %s -> %s"):format(
          table.concat(trail, " -> ", position),
          name
        )
        return
      end
    end
    if not finished[name] then
      trail[#trail + 1] = name
      for import in pairs(graph[name] or {}) do
        visit(import)
      end
      trail[#trail], finished[name] = nil, true
    end
  end
  for name in pairs(graph) do
    visit(name)
  end
end

local modules = {}
for line in lines_of([[cd lua/tributary && grep -roE 'require\("tributary[a-z_.]*"\)' .]]) do
  local from, to = line:match('^%./(.*)%.lua:require%("tributary%.?(.*)"%)')
  if not to:find("core$") then
    add(modules, from:gsub("/init$", ""), to == "" and "init" or (to:gsub("%.", "/")))
  end
end

-- A change that went round `change/` would know nothing of frames, leases, trades or backups.
local WRITES =
  [=[\b(store|entity|outbox)[:.](write|delete|delete_all|prune|change|send|create_version|open)\b]=]
for line in lines_of(("cd lua/tributary && grep -rnE '%s' cli state"):format(WRITES)) do
  problems[#problems + 1] = "it writes to a store itself: " .. line
end

local includes, symbols, owners, wanted = {}, {}, {}, {}
for line in lines_of([[cd core && grep -roE '^#include "[a-z0-9_]+/[a-z0-9_]+\.h"' .]]) do
  add(includes, line:match('^%./(.*)%.%w+:#include "(.*)%.h"'))
end
for line in
  lines_of(("find %s/CMakeFiles/tributary.dir/core -name '*.o' | xargs nm -A -g"):format(arg[1]))
do
  local file, kind, symbol = line:match("%.dir/core/(.*)%.%w+%.o:.* (%a) (%S+)$")
  if not io.open("core/" .. file .. ".c") and not io.open("core/" .. file .. ".cpp") then
    file = nil -- left by an older build
  elseif kind == "U" then
    wanted[#wanted + 1] = { file, symbol }
  end
  owners[symbol] = file and kind ~= "U" and file or owners[symbol]
end
for _, want in ipairs(wanted) do
  add(symbols, want[1], owners[want[2]] or want[1])
end

assert(next(modules) and next(includes) and next(symbols), "no imports were found")
check_layers(modules, LUA_LAYERS)
check_circles(modules)
check_layers(includes, C_LAYERS)
check_layers(symbols, C_LAYERS)
check_circles(symbols)
io.stdout:write(table.concat(problems, "\n"), problems[1] and "\n" or "")
os.exit(#problems == 0)
