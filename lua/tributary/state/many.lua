-- Loads of several entities, side by side and under one deadline.
local all = require("tributary.driver.all")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

local OPTIONS = Call.options({ session_token = "string" })

---@param entity_ids string[]
---@param options table?
---@param load fun(entity_id: string, options: table): any, string?, tributary.Failure? nil if absent
---@return table<string, any>? found, string? message, tributary.Failure? failure the first, with its `entity_id`
return function(entity_ids, options, load)
  check.list(entity_ids, "string", "entity_ids")
  local call, given = Call.begin(options, OPTIONS)
  local ids, found, first_failure = tables.sorted_keys(tables.set_of(entity_ids)), {}, nil
  all.each(#ids, call.blocking and 1 or nil, function(position)
    if not first_failure then
      local id = ids[position]
      local value, _, failure =
        load(id, call:inner_options({ session_token = given.session_token }))
      found[id] = value
      if failure and not first_failure then
        first_failure, failure.entity_id = failure, id
      end
    end
  end)
  if first_failure then
    return failures.pass(first_failure)
  end
  return found
end
