-- The one watchdog of this worker.
local Watchdog = require("tributary.driver.watchdog")

local ngx = package.loaded.ngx

return Watchdog.new({ at = ngx.timer.at, every = ngx.timer.every, spawn = ngx.thread.spawn })
