-- `changes` and `follow`, on a store and on typed state. Those require this folder at first use.
local Call = require("tributary.driver.call")
local Changes = require("tributary.feed.changes")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local Follower = require("tributary.feed.follower")
local key_parts = require("tributary.support.key_parts")
local Source = require("tributary.feed.source")
local tables = require("tributary.support.tables")

---@class tributary.StoreChangesOptions: tributary.ChangesOptions
---@field raw? boolean records exactly as they are stored, and backups too, as a copy needs them

---@class tributary.StoreFollowOptions: tributary.FollowOptions, tributary.StoreChangesOptions
---@field filter? tributary.StreamFilter

local feed = {}

local STORE_CHANGES_OPTIONS = tables.merge(Changes.OPTIONS, { raw = "boolean" })
local FOLLOW_OPTIONS = tables.merge(Changes.OPTIONS, Follower.OPTIONS)
local STORE_FOLLOW_OPTIONS = tables.merge(FOLLOW_OPTIONS, { raw = "boolean", filter = "table" })

---@param store tributary.Store
---@param filter tributary.StreamFilter?
---@param is_raw boolean?
---@return tributary.FeedSource
local function source_of(store, filter, is_raw)
  return Source.of_store(store, tables.merge(check.options(filter, key_parts.FILTER)), is_raw)
end

---@param store tributary.Store
---@param filter tributary.StreamFilter?
---@param options table?
---@return tributary.Feed
function feed.store_changes(store, filter, options)
  local call, given = Call.begin(options, STORE_CHANGES_OPTIONS)
  return Changes.new(source_of(store, filter, given.raw), call, given)
end

---@param state_type tributary.StateType
---@param options table?
---@return tributary.Feed
function feed.type_changes(state_type, options)
  return Changes.new(Source.of_type(state_type), Call.begin(options, Changes.OPTIONS))
end

---@param store tributary.Store
---@param handler function
---@param options table?
---@return tributary.Follower? follower, string? message, tributary.Failure? failure
function feed.follow_store(store, handler, options)
  local call, given = Call.begin(options, STORE_FOLLOW_OPTIONS)
  local source = source_of(store, given.filter, given.raw)
  return failures.result(Follower.new(source, handler, call, given))
end

---@param state_type tributary.StateType
---@param handler function
---@param options table?
---@return tributary.Follower? follower, string? message, tributary.Failure? failure
function feed.follow_type(state_type, handler, options)
  local call, given = Call.begin(options, FOLLOW_OPTIONS)
  return failures.result(Follower.new(Source.of_type(state_type), handler, call, given))
end

return feed
