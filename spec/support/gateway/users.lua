-- Users and their permissions: just enough to hand out a resource token that is then accepted.
local json = require("spec.support.gateway.json")

return function(request, feed, settings)
  local body = json.decode(request.body)
  if feed == "permissions" then
    body._token = ("type=resource&ver=1&sig=%x/+==;%x;"):format(math.random(0), math.random(0))
    settings.tokens = settings.tokens or {}
    table.insert(settings.tokens, body._token)
  end
  return { status = 201, body = body }
end
