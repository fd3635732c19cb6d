-- Scripted and random faults. A rule is used `times` times (1), after `skip` requests that match
-- its `method` and `path` pattern. It can:
--   delay            wait so many seconds first
--   status, headers, body   answer in the service's place; with `apply`, after doing the request
--   raw              send these bytes and close; with `endless`, keep sending those
--   hold             never answer, and close when the client does
--   drop             close "before" or "after" doing the request
--   cut              do the request, and close part-way through the reply
--   trickle          take so many seconds over the reply
--   chunked          send the reply in chunks
local cqueues = require("cqueues")
local http = require("spec.support.gateway.http")

local Faults = {}
Faults.__index = Faults

local ENDLESS_PIECES = 100000

function Faults.new()
  return setmetatable({ rules = {}, played = 0 }, Faults)
end

function Faults:script(rules)
  table.move(rules, 1, #rules, #self.rules + 1, self.rules)
end

-- From now on each request gets one of `plan.rules`, with the chance `plan.rate`. Returns how many
-- faults the last plan played.
function Faults:chaos(plan)
  local played = self.played
  self.plan, self.played = plan, 0
  math.randomseed(plan and plan.seed or 0)
  return played
end

local function matches(rule, request)
  return (rule.method or request.method) == request.method and request.path:find(rule.path or "")
end

function Faults:rule_for(request)
  for position, rule in ipairs(self.rules) do
    if matches(rule, request) then
      rule.skip = (rule.skip or 0) - 1
      if rule.skip < 0 then
        rule.times = (rule.times or 1) - 1
        return rule.times == 0 and table.remove(self.rules, position) or rule
      end
    end
  end
  local plan = self.plan
  local rule = plan and math.random() < plan.rate and plan.rules[math.random(#plan.rules)]
  if rule and matches(rule, request) then
    self.played = self.played + 1
    return rule
  end
  return {}
end

local function send(connection, bytes)
  return connection:write(bytes) and connection:flush()
end

-- Returns whether the connection stays open.
function Faults:play(connection, request, answer)
  local rule = self:rule_for(request)
  if rule.delay then
    cqueues.sleep(rule.delay)
  end
  if rule.raw then
    local open = send(connection, rule.raw)
    for _ = 1, rule.endless and ENDLESS_PIECES or 0 do
      open = open and send(connection, rule.endless)
    end
    return false
  elseif rule.hold then
    connection:read("*a")
    return false
  elseif rule.drop == "before" then
    return false
  end
  local reply = (rule.apply or not rule.status) and answer(request)
  reply = rule.status and rule or reply
  reply.chunked = rule.chunked
  local bytes = http.render(reply)
  for _ = 1, rule.trickle and 9 or 0 do
    send(connection, bytes:sub(1, 30))
    bytes = bytes:sub(31)
    cqueues.sleep(rule.trickle / 9)
  end
  if rule.cut then
    send(connection, bytes:sub(1, -4))
  end
  return not rule.cut and not rule.drop and send(connection, bytes)
end

return Faults
