-- This library's side of requests.lua, through the public API alone. It returns CPU seconds, wall
-- seconds and peak KiB for `count` operations, after a quarter as many to warm up, and at least one
-- for each task.
local memory = require("spec.support.memory")
local tributary = require("tributary")

local IN_FLIGHT = 64

local function run_on(loop, work, count)
  if loop then
    local tasks = {}
    for position = 1, IN_FLIGHT do
      tasks[position] = loop:spawn(work, count / IN_FLIGHT)
    end
    assert(loop:run())
    for _, task in ipairs(tasks) do
      task:result()
    end
  else
    work(count)
  end
end

-- The first release has no `tributary.open`, and does not read SSL_CERT_FILE.
local function open_store(connection_string, container_id)
  local host = tributary
    .silo_builder()
    :use_mississippi(function(runtime)
      runtime:add_cosmos_snapshot_storage_provider(
        connection_string,
        { database_id = "bench", container_id = container_id }
      )
      runtime:configure_silo(function(silo)
        silo.services:configure("cosmos_client_options", function(options)
          options.blocking_ca_file = os.getenv("SSL_CERT_FILE")
        end)
      end)
    end)
    :build()
  assert(host:start())
  return host.services:get("snapshot_storage_provider")
end

local function open_states(connection_string, container_id, stream)
  local definition = {
    name = stream.snapshot_storage_name,
    brook_name = stream.brook_name,
    reducers_hash = stream.reducers_hash,
    history = false,
  }
  local options = { connection_string = connection_string, types = { definition } }
  return assert(tributary.open("cosmos:bench/" .. container_id, options)):states(definition.name)
end

return function(driver, connection_string, container_id, stream, operation, size, count)
  size, count = tonumber(size), tonumber(count)
  stream = tributary.parse_stream_key(stream)
  local key, is_typed = stream:at(1), operation == "load" or operation == "save"
  local store = not is_typed and open_store(connection_string, container_id)
  local states = is_typed and open_states(connection_string, container_id, stream)
  local record = is_typed and assert(states:load(stream.entity_id))
  local envelope = not is_typed
    and tributary.envelope({
      data = assert(store:read(key)).data,
      data_content_type = "application/json",
    })
  local act = ({
    read = function()
      return #store:read(key).data == size
    end,
    write = function()
      return store:write(key, envelope)
    end,
    load = function()
      return #states:load(stream.entity_id).state.inventory == size
    end,
    save = function(own)
      return states:save(own)
    end,
  })[operation]

  local function work(times)
    local own = record
      and { entity_id = record.entity_id, state = record.state, etag = record.etag }
    for _ = 1, times do
      assert(act(own))
    end
  end
  -- One loop for both, so that the handshakes are part of warming up, as they are for the others.
  local loop = driver == "loop" and tributary.loop({ max_in_flight = IN_FLIGHT })
  run_on(loop, work, math.max(count / 4, loop and IN_FLIGHT or 1))
  local cpu, wall = os.clock(), tributary.now()
  run_on(loop, work, count)
  return ("%f %f %d"):format(os.clock() - cpu, tributary.now() - wall, memory("VmHWM"))
end
