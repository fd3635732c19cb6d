-- lua spec/support/launch.lua DRIVER [BUSTED ARGUMENT]...
-- Runs busted so that every call in the specs is on that driver: blocking, loop, cqueues or nginx.
local driver = table.remove(arg, 1)

local function busted()
  require("busted.runner")({ standalone = false })
end

if driver == "blocking" then
  busted()
elseif driver == "loop" then
  local loop = require("tributary").loop()
  package.loaded["spec.loop"] = loop
  local task = loop:spawn(busted)
  assert(loop:run())
  task:result()
elseif driver == "cqueues" then
  local controller, has_ended = require("cqueues").new(), false
  require("tributary.adapters.cqueues").attach(controller)
  package.loaded["spec.loop"] = controller
  controller:wrap(function()
    busted()
    has_ended = true
  end)
  while not has_ended do -- a lease that a spec has left held would keep `loop` running
    assert(controller:step())
  end
else
  local Gateway = require("spec.support.gateway")
  local Nginx = require("spec.support.nginx")
  local name_server = Gateway.start()
  local nginx = Nginx.prepare({
    main = "daemon off; master_process off;",
    http = Nginx.directives_for(name_server) .. ([[
      lua_socket_log_errors off;
      init_worker_by_lua_block {
        ngx.timer.at(0, function()
          _G.arg = require("dkjson").decode([=[%s]=])
          local passed, problem = pcall(require("busted.runner"), { standalone = false })
          io.stdout:write(passed and "" or tostring(problem) .. "\n")
          os.exit(passed and 0 or 1)
        end)
      }]]):format(require("dkjson").encode(table.move(arg, 1, #arg, 1, {}))),
  })
  local status = os.execute(nginx.command)
  name_server:stop()
  os.exit(status == true or status == 0, true)
end
