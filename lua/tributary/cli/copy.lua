local failures = require("tributary.support.failure")
local follower_record = require("tributary.record.follower_record")
local following = require("tributary.cli.following")
local read_all = require("tributary.cli.source")
local CopyLog = require("tributary.change.copy_log")
local tables = require("tributary.support.tables")
local Target = require("tributary.cli.target")
local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")
local tributary = require("tributary")

local SECONDS_BETWEEN_FOLLOWER_COPIES = 60

---No feed shows these. Without them a named follower would start anew at the target, where sequences do
---too, and its sink would drop the changes. With them it fails with `foreign_position`.
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param filter tributary.StreamFilter?
---@return tributary.Envelope[]? envelopes, tributary.Failure? failure
local function read_follower_records(stores, store, filter)
  local wanted = tables.merge({ snapshot_storage_name = follower_record.STORAGE_NAME }, filter)
  if wanted.snapshot_storage_name ~= follower_record.STORAGE_NAME then
    return {}
  end
  local keys, unlisted = failures.outcome(store:keys(wanted, stores:listing_options()):all())
  local envelopes = {}
  for _, key in ipairs(keys or {}) do
    if not CopyLog.is_one(key.stream) then
      local envelope, failure = failures.outcome(store:read(key, stores:options()))
      if failure and failures.is_transient(failure) then
        return nil, failure
      elseif failure then
        stores:pass_over(tostring(key), failure)
      end
      envelopes[#envelopes + 1] = envelope
    end
  end
  return keys and envelopes, unlisted
end

---The feed has every other record from its beginning, so it makes the first copy too.
---@param arguments table
---@param stores tributary.cli.Stores
---@param from tributary.Store
---@param target tributary.cli.Target
local function follow(arguments, stores, from, target)
  local followers_copied_at = -math.huge
  local function copy_followers()
    target:take_changes(following.insist(function()
      return read_follower_records(stores, from, arguments.filter)
    end))
    followers_copied_at = tributary.now()
  end

  target:load_copy_log(from)
  local options, has_news = { from = arguments.since or "beginning", raw = true }, true
  following.run(arguments, stores, from, options, function(envelopes, began)
    target:take_changes(envelopes)
    if tributary.now() - followers_copied_at >= SECONDS_BETWEEN_FOLLOWER_COPIES then
      copy_followers()
    end
    if has_news and not envelopes[1] then
      terminal.say(("Caught up with %s: %s"):format(times.show(began), target:tally()))
    end
    has_news = envelopes[1] ~= nil
  end)
  copy_followers()
  target:discard_copy_log_if_complete()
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
