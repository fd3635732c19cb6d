local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local sdk = require("spec.support.sdk")

for _, variable in ipairs({ "TRIBUTARY_SPEC_HTTP", "TRIBUTARY_SPEC_HTTPS" }) do
  describe("the official SDK, at " .. variable, function()
    local connection_string = Gateway.connection_string_for(os.getenv(variable))
    local stream = fixtures.stream("é😀")
    local database, store

    lazy_setup(function()
      database = fixtures.unique_name()
      store = fixtures.store_of(
        fixtures.cosmos_host(connection_string, { snapshot = { database_id = database } })
      )
    end)

    it("reads what we wrote, field for field", function()
      for version, data in ipairs(sdk.PAYLOADS) do
        local etag =
          assert(store:write(stream:at(version), { data = data, data_content_type = "a/b" }))
        local document = sdk.read(connection_string, database, stream:at(version))
        assert.equal(etag, document._etag)
        for name in pairs(document) do
          document[name] = name:sub(1, 1) ~= "_" and name ~= "data" and document[name] or nil
        end
        assert.same(sdk.document(stream:at(version), data), document)
      end
    end)

    it("writes what we read", function()
      for version, data in ipairs(sdk.PAYLOADS) do
        sdk.write(connection_string, database, stream:at(10 + version), data)
        local envelope = assert(store:latest(stream))
        assert.is_true(data == envelope.data)
        assert.same({ stream:at(10 + version), "a/b", #data, "9F2C" }, {
          envelope.key,
          envelope.data_content_type,
          envelope.data_size_bytes,
          envelope.reducer_hash,
        })
      end
    end)
  end)
end
