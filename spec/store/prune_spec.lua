local fixtures = require("spec.support.fixtures")

local function model(versions, moduli, keep_last)
  local kept = {}
  for position, version in ipairs(versions) do
    local keeps = position > #versions - keep_last
    for _, modulus in ipairs(moduli) do
      keeps = keeps or (modulus ~= 0 and version % modulus == 0)
    end
    kept[#kept + 1] = keeps and version or nil
  end
  return kept
end

for _, provider in ipairs({ fixtures.providers[1], fixtures.providers[2] }) do
  describe("prune on " .. provider.name, function()
    local gateway = fixtures.gateway()

    it("agrees with a plain model of its rule, for seeded random streams", function()
      local host, random = provider.open(gateway), fixtures.random(7)
      local store = fixtures.store_of(host)
      for round = 1, 60 do
        local stream, versions, moduli = fixtures.stream("round-" .. round), {}, {}
        for position = 1, random(20) - 1 do
          versions[position] = (versions[position - 1] or -1) + random(4)
          fixtures.fill(store, stream, versions[position], versions[position])
        end
        for position = 1, random(4) - 1 do
          moduli[position] = random(12) - 3
        end
        local keep_last = random(4)
        local kept = model(versions, moduli, keep_last)
        assert.equal(#versions - #kept, store:prune(stream, moduli, { keep_last = keep_last }))
        assert.same(kept, store:versions(stream))
      end
      host:stop()
    end)
  end)
end
