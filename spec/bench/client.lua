-- This library's side of requests.lua, through the public store alone. It returns CPU seconds, wall
-- seconds and peak KiB for `count` operations, after a quarter as many to warm up.
local memory = require("spec.support.memory")
local tributary = require("tributary")

local IN_FLIGHT = 64

local function run_on(driver, work, count)
  if driver == "loop" then
    local loop, tasks = tributary.loop({ max_in_flight = IN_FLIGHT }), {}
    for position = 1, IN_FLIGHT do
      tasks[position] = loop:spawn(work, count / IN_FLIGHT)
    end
    assert(loop:run())
    for _, task in ipairs(tasks) do
      task:result()
    end
    loop:close()
  else
    work(count)
  end
end

return function(driver, connection_string, container_id, stream, operation, size, count)
  size, count = tonumber(size), tonumber(count)
  local host = tributary
    .silo_builder()
    :use_mississippi(function(runtime)
      runtime:add_cosmos_snapshot_storage_provider(
        connection_string,
        { database_id = "bench", container_id = container_id }
      )
    end)
    :build()
  assert(host:start())
  local store, key =
    host.services:get("snapshot_storage_provider"), tributary.parse_stream_key(stream):at(1)
  local envelope = tributary.envelope({
    data = assert(store:read(key)).data,
    data_content_type = "application/json",
  })

  local function work(times)
    for _ = 1, times do
      if operation == "read" then
        assert(#store:read(key).data == size)
      else
        assert(store:write(key, envelope))
      end
    end
  end
  run_on(driver, work, count / 4)
  local cpu, wall = os.clock(), tributary.now()
  run_on(driver, work, count)
  return ("%f %f %d"):format(os.clock() - cpu, tributary.now() - wall, memory("VmHWM"))
end
