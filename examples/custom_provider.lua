-- A provider of your own, which keeps snapshots in memory.
-- examples/run examples/custom_provider.lua
local tributary = require("tributary")

local Memory = { format = "memory" }
Memory.__index = Memory

function Memory:versions_of(stream)
  local name = tostring(stream)
  self.streams[name] = self.streams[name] or {}
  return self.streams[name]
end

function Memory:read(key)
  return self:versions_of(key.stream)[key.version]
end

function Memory:write(key, envelope)
  self:versions_of(key.stream)[key.version] = envelope
  return true
end

function Memory:delete(key)
  local existed = self:read(key)
  self:write(key, nil)
  return existed and 1 or 0
end

function Memory:remove_unless(stream, keeps)
  local removed = 0
  for version in pairs(self:versions_of(stream)) do
    removed = removed + (keeps(version) and 0 or self:delete(stream:at(version)))
  end
  return removed
end

function Memory:delete_all(stream)
  return self:remove_unless(stream, function() end)
end

function Memory:prune(stream, moduli)
  local highest = 0
  for version in pairs(self:versions_of(stream)) do
    highest = math.max(highest, version)
  end
  return self:remove_unless(stream, function(version)
    for _, modulus in ipairs(moduli) do
      if modulus ~= 0 and version % modulus == 0 then
        return true
      end
    end
    return version == highest
  end)
end

local silo = tributary.silo_builder()
silo:use_mississippi(function(runtime)
  runtime:configure_silo(function(staged)
    local function provider(resolver)
      return resolver:get("snapshot_storage_provider")
    end
    staged.services:add_singleton(
      "snapshot_storage_provider",
      setmetatable({ streams = {} }, Memory)
    )
    staged.services:add_singleton("snapshot_storage_reader", provider)
    staged.services:add_singleton("snapshot_storage_writer", provider)
  end)
end)
local host = silo:build()
assert(host:start())

local writer, reader =
  host.services:get("snapshot_storage_writer"), host.services:get("snapshot_storage_reader")
local stream = tributary.stream_key("SHOP.CART", "SHOP.CART.STATE.V1", "cart-1", "")
for version = 1, 5 do
  writer:write(stream:at(version), tributary.envelope({ data = version .. " items" }))
end
print(
  ("%s: pruned %d, kept %s"):format(
    reader.format,
    writer:prune(stream, { 2 }),
    reader:read(stream:at(4)).data
  )
)
host:stop()
