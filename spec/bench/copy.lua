-- `tributary copy` from SQLite to Cosmos and back. sqlite3 makes the source, 256 random bytes a
-- snapshot, and compares the two files. The local Cosmos server takes quadratic time for each page
-- of a query, so the largest count goes to the specs' gateway.
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local FILL = [[
  INSERT INTO snapshots
  SELECT 'B|N|entity-' || (value / 10) || '|H', value %% 10, 'e', 0, 'a/b', 256, randomblob(256)
  FROM generate_series(0, %d)]]
local COUNT_SAME = [[
  ATTACH '%s' AS back;
  SELECT count(*) FROM (
    SELECT stream, version, content_type, size_bytes, data FROM main.snapshots INTERSECT
    SELECT stream, version, content_type, size_bytes, data FROM back.snapshots)]]
local COMMAND = shell.file([[
  local status = require("tributary.cli.main")(arg)
  print(os.clock(), require("spec.support.memory")("VmHWM"))
  os.exit(status)]])

local function copy(endpoint, from, to)
  local variable = "TRIBUTARY_CONNECTION_STRING=" .. Gateway.connection_string_for(endpoint)
  local started = tributary.now()
  local output = shell.check(shell.command("env", variable, "lua5.4", COMMAND, "copy", from, to))
  local seconds, cpu, peak = tributary.now() - started, output:match("(%S+)\t(%S+)")
  return ("%.1f"):format(seconds), ("%.1f"):format(cpu), ("%.0f"):format(peak / 1024)
end

local function there_and_back(server, endpoint, count)
  local source, back = shell.folder() .. "/source.db", shell.folder() .. "/back.db"
  local cosmos = "cosmos:" .. fixtures.unique_name() .. "/snapshots"
  local host = fixtures.sqlite_host(source)
  assert(host:start())
  host:stop()
  shell.check(shell.command("sqlite3", source, FILL:format(count - 1)))
  report.row({ server, count, "there", copy(endpoint, "sqlite:" .. source, cosmos) })
  report.row({ server, count, "back", copy(endpoint, cosmos, "sqlite:" .. back) })
  local same = shell.check(shell.command("sqlite3", source, COUNT_SAME:format(back)))
  assert(tonumber(same) == count, "the snapshots came back changed")
end

report.headings({ "Server", "Snapshots", "Direction", "Seconds", "Client CPU, s", "Peak MiB" })
for _, count in ipairs({ 1000, 10000 }) do
  there_and_back("Local Cosmos", os.getenv("TRIBUTARY_SPEC_HTTP"), count)
end
local gateway = Gateway.start()
for _, count in ipairs({ 10000, 100000 }) do
  there_and_back("Gateway", gateway.http, count)
end
gateway:stop()
