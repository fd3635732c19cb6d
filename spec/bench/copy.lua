-- `tributary copy` from SQLite to the local Cosmos server and back, for a tenth of COUNT and for all
-- of it. sqlite3 makes the source, 256 random bytes a snapshot, and compares the two files.
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local COUNT = tonumber(arg[1] or 100000)
local COLUMNS = "SELECT stream, version, content_type, size_bytes, data FROM "

local COMMAND = shell.file([[
  local status = require("tributary.cli.main")(arg)
  print(os.clock(), require("spec.support.memory")("VmHWM"))
  os.exit(status)]])

local function copy(from, to)
  local connection_string = Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTP"))
  local started = tributary.now()
  local cpu, peak = shell
    .check(
      shell.command(
        "env",
        "TRIBUTARY_CONNECTION_STRING=" .. connection_string,
        "lua5.4",
        COMMAND,
        "copy",
        from,
        to
      )
    )
    :match("(%S+)\t(%S+)")
  return ("%.1f"):format(tributary.now() - started),
    ("%.1f"):format(cpu),
    ("%.0f"):format(peak / 1024)
end

report.headings({ "Snapshots", "Direction", "Seconds", "Client CPU, s", "Peak MiB" })
for _, count in ipairs({ math.floor(COUNT / 10), COUNT }) do
  local source, back = shell.folder() .. "/source.db", shell.folder() .. "/back.db"
  local cosmos, host =
    "cosmos:" .. fixtures.unique_name() .. "/snapshots", fixtures.sqlite_host(source)
  assert(host:start())
  host:stop()
  shell.check(
    shell.command(
      "sqlite3",
      source,
      ("INSERT INTO snapshots SELECT 'B|N|entity-' || (value / 10) || '|H', value %% 10, 'e', 0, 'a/b', 256, randomblob(256) FROM generate_series(0, %d)"):format(
        count - 1
      )
    )
  )
  report.row({ count, "to Cosmos", copy("sqlite:" .. source, cosmos) })
  report.row({ count, "back", copy(cosmos, "sqlite:" .. back) })
  local same = shell.check(
    shell.command(
      "sqlite3",
      source,
      ("ATTACH '%s' AS back; SELECT count(*) FROM (%s main.snapshots INTERSECT %s back.snapshots)"):format(
        back,
        COLUMNS,
        COLUMNS
      )
    )
  )
  assert(tonumber(same) == count, "the snapshots came back changed")
end
