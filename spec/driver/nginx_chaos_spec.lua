local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local tributary = require("tributary")

describe("inside nginx, with callers killed and aborted at random #once", function()
  local gateway = fixtures.gateway()

  it("the gold adds up, no update is lost, and no lease or thread is left", function()
    gateway:configure({ latency = 0.004 })
    local nginx = Nginx.start({
      http = Nginx.directives_for(gateway),
      server = ([[
        location /open { content_by_lua_block { require("spec.support.doomed").open(%q) } }
        location /serve { content_by_lua_block { require("spec.support.doomed").serve() } }
        location /audit { content_by_lua_block {
          ngx.print(require("tributary").json.encode(require("spec.support.doomed").audit()))
        } }
        location /timers { content_by_lua_block { ngx.print(ngx.timer.running_count()) } }
      ]]):format(gateway.connection_string),
    })
    finally(function()
      nginx:stop()
    end)
    nginx:get("/open")
    for _ = 1, 300 do
      nginx:get_together("/serve", 3)
    end
    local audit = tributary.json.decode(nginx:get("/audit"))
    assert.equal(0, audit.missing_gold)
    assert.is_true(audit.uncounted >= 0 and audit.ended_early > 0)
    fixtures.eventually(function()
      return nginx:get("/timers") == "0"
    end)
    assert.not_matches("%.lua:%d+:", nginx:log())
    assert.not_matches("%[alert%]", nginx:log())
  end)
end)
