local following = require("tributary.cli.following")
local read_all = require("tributary.cli.source")
local Target = require("tributary.cli.target")
local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")

---@param envelope tributary.Envelope
---@return string
local function key_of(envelope)
  return tostring(envelope.key)
end

---The feed has every record from its beginning, so it makes the first copy too.
---@param arguments table
---@param stores tributary.cli.Stores
---@param from tributary.Store
---@param target tributary.cli.Target
local function follow(arguments, stores, from, target)
  local options, has_news = { from = arguments.since or "beginning", raw = true }, true
  following.run(arguments, stores, from, options, function(envelopes, began)
    local position = 0
    stores:side_by_side(function()
      position = position + 1
      return envelopes[position]
    end, function(envelope)
      target:take_change(envelope, began)
    end, key_of)
    target:report_spared()
    if has_news and not envelopes[1] then
      terminal.say(("Caught up with %s: %s"):format(times.show(began), target:tally()))
    end
    has_news = envelopes[1] ~= nil
  end)
end

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local from = stores:open(arguments.from)
  stores:require_match(from)
  local target = Target.open(arguments, stores, arguments.to)
  return target:fill(function()
    if arguments.follow then
      return follow(arguments, stores, from, target)
    end
    return read_all(stores, from, function(envelope)
      target:take(envelope)
      target:report_spared() -- each key comes once, so there is nothing to wait for
    end)
  end)
end
