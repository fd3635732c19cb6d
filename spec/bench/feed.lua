-- Catching up with a change feed of 8 ranges, beside the official SDK: a container's items, and the
-- typed states inside snapshots. nginx makes up the pages.
local beside_sdk = require("spec.bench.beside_sdk")

beside_sdk({
  rounds = tonumber(arg[1]) or 3,
  key_path = "/snapshotPartitionKey",
  pages = 'require("spec.bench.feed_server")(tonumber(ngx.var[1]))',
  client = "spec.bench.feed_client",
  sdk = "spec/bench/feed_sdk.js",
  headings = { "Rows", "Changes", "Page" },
  workloads = {
    { "items", 100000, 100 },
    { "items", 300000, 100 },
    { "states", 100000, 100 },
    { "states", 300000, 100 },
  },
})
