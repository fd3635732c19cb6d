-- An ORDER BY over 8 ranges, beside the official SDK. nginx makes up the pages.
local beside_sdk = require("spec.bench.beside_sdk")
local json = require("spec.support.gateway.json")
local plan = require("spec.support.gateway.plan")
local sql = require("spec.support.gateway.sql")

local SQL = "SELECT * FROM c ORDER BY c.score"

beside_sdk({
  rounds = tonumber(arg[1]) or 3,
  key_path = "/id",
  pages = ('require("spec.bench.query_server")(%q, tonumber(ngx.var[1]))'):format(
    json.encode((plan.make(sql.parse(SQL))))
  ),
  client = "spec.bench.query_client",
  sdk = "spec/bench/query_sdk.js",
  headings = { "Rows", "Page" },
  workloads = { { SQL, 100000, 100 }, { SQL, 300000, 100 } },
})
