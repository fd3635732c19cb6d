-- Our gateway proves only what we believe, so the official SDK answers the same queries on it.
-- TRIBUTARY_SPEC_QUERIES is how many there are in each spec.
local fixtures = require("spec.support.fixtures")
local random_queries = require("spec.support.random_queries")
local ranged = require("spec.support.ranged")
local sdk = require("spec.support.sdk")

local COUNT = tonumber(os.getenv("TRIBUTARY_SPEC_QUERIES") or 40)

describe("generated queries #once", function()
  local gateway = fixtures.gateway()

  local function prepare(seed, settings)
    local random, queries = fixtures.random(seed), {}
    local items = random_queries.items(random, 60)
    for position = 1, COUNT do
      queries[position] = random_queries.query(random, items)
    end
    gateway:configure(settings)
    return ranged.container(gateway, 5, items), queries
  end

  local function check_ours(items, queries)
    for _, query in ipairs(queries) do
      local options = ranged.across({ parameters = query.parameters, page_size = query.page_size })
      random_queries.check(query, assert(items:query(query.sql, options):all()), "one cursor")
      if query.can_resume then
        random_queries.check(query, ranged.by_pages(items, query.sql, options), "continuations")
      end
    end
  end

  it("have the same rows here, in the official SDK and in a plain sort", function()
    local items, queries = prepare(7, {})
    local asked = {}
    for position, query in ipairs(queries) do
      asked[position] = {
        query = query.sql,
        parameters = { { name = "@least", value = query.parameters["@least"] } },
        page_size = query.page_size,
      }
    end
    local answers = sdk.query(gateway.connection_string, "db", "items", asked)
    for position, query in ipairs(queries) do
      random_queries.check(query, answers[position], "the SDK")
    end
    check_ours(items, queries)
  end)

  it("have those rows while ranges split and merge, and give empty pages", function()
    check_ours(prepare(8, { churn = 23, empty_pages = true, scan_limit = 5 }))
  end)

  it("have those rows when ties come against the sort", function()
    check_ours(prepare(9, { churn = 17, against_the_sort = true }))
  end)
end)
