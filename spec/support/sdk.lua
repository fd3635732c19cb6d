-- The official JavaScript SDK, which queries, and reads and writes snapshots as a .NET host would.
local cjson = require("cjson")
local fixtures = require("spec.support.fixtures")
local json = require("tributary").json
local shell = require("spec.support.shell")

local sdk = { PAYLOADS = { "", fixtures.every_byte(), fixtures.every_byte():rep(5469) } }

local HEX = {}
for byte = 0, 255 do
  HEX[string.char(byte)] = ("%02x"):format(byte)
end

local function run(script, ...)
  return shell.check(
    shell.plain(
      ("NODE_EXTRA_CA_CERTS=%s NO_PROXY=localhost,127.0.0.1 "):format(shell.quote(fixtures.CA_FILE))
        .. shell.command("node", "spec/support/sdk/" .. script, ...)
    )
  )
end

-- The document of .NET, with `payload` in hex in place of `data`.
function sdk.document(key, data)
  local stream = key.stream
  return {
    id = tostring(key.version),
    type = "snapshot",
    snapshotPartitionKey = tostring(stream),
    brookName = stream.brook_name,
    projectionType = stream.snapshot_storage_name,
    projectionId = stream.entity_id,
    reducersHash = stream.reducers_hash,
    version = key.version,
    payload = data:gsub(".", HEX),
    dataContentType = "a/b",
    dataSizeBytes = #data,
  }
end

function sdk.read(connection_string, database, key)
  return cjson.decode(
    run("sdk.js", connection_string, database, "read", tostring(key.stream), key.version)
  )
end

function sdk.write(connection_string, database, key, data)
  run(
    "sdk.js",
    connection_string,
    database,
    "write",
    shell.file(cjson.encode(sdk.document(key, data)))
  )
end

-- The rows of each `{ query, parameters, page_size }`, across partitions.
function sdk.query(connection_string, database, container, queries)
  local file = shell.file(assert(json.encode(queries)))
  return assert(json.decode(run("query.js", connection_string, database, container, file)))
end

-- Drains a feed, by `{ from | continuation, partition_key, page_size }`, to `{ items, continuation }`.
function sdk.feed(connection_string, database, container, order)
  local file = shell.file(assert(json.encode(order)))
  return assert(json.decode(run("feed.js", connection_string, database, container, file)))
end

-- The status of each operation, in the SDK's own form, after its bulk.
function sdk.bulk(connection_string, database, container, operations)
  local file = shell.file(assert(json.encode(operations)))
  return assert(json.decode(run("bulk.js", connection_string, database, container, file)))
end

return sdk
