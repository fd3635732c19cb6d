-- `tributary copy` from SQLite to Cosmos and back, and `export` and `import`. sqlite3 makes the source, 256 random bytes a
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
  io.stderr:write(os.clock(), "\t", require("spec.support.memory")("VmHWM"), "\n")
  os.exit(status)]])

local function run(endpoint, output_file, ...)
  local variable = "TRIBUTARY_CONNECTION_STRING=" .. Gateway.connection_string_for(endpoint)
  local started = tributary.now()
  local output =
    shell.check(shell.command("env", variable, "lua5.4", COMMAND, ...) .. " >" .. output_file)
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
  local export, imported = shell.file(""), shell.folder() .. "/imported.db"
  for _, step in ipairs({
    { "`copy` there", "/dev/null", "copy", "sqlite:" .. source, cosmos },
    { "`copy` back", "/dev/null", "copy", cosmos, "sqlite:" .. back },
    { "`export` from it", export, "export", cosmos },
    { "`import` to SQLite", "/dev/null", "import", "sqlite:" .. imported, export },
  }) do
    report.row({ server, count, step[1], run(endpoint, table.unpack(step, 2)) })
  end
  for _, path in ipairs({ back, imported }) do
    local same = shell.check(shell.command("sqlite3", source, COUNT_SAME:format(path)))
    assert(tonumber(same) == count, "the snapshots came back changed")
  end
end

report.headings({ "Server", "Snapshots", "Step", "Seconds", "Client CPU, s", "Peak MiB" })
there_and_back("Local Cosmos", os.getenv("TRIBUTARY_SPEC_HTTPS"), 1000)
local gateway = Gateway.start()
there_and_back("Gateway", gateway.https, 100000)
gateway:stop()
