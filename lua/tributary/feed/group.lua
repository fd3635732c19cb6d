-- The records that the processes of one named follower share. They form a tree: the root is for the whole
-- store, and a span that has been divided names its cuts, and never changes again. Each leaf has a
-- position, and is followed by whoever holds its lease. Until then its position is its parent's.
local all = require("tributary.driver.all")
local Backups = require("tributary.record.backups")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local follower_record = require("tributary.record.follower_record")
local HeldLeases = require("tributary.lease.held_leases")
local insight = require("tributary.lease.insight")
local Listeners = require("tributary.lease.listeners")
local positions = require("tributary.feed.position")
local sharing = require("tributary.feed.sharing")
local start = require("tributary.feed.start")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

---A record's state.
---@class tributary.Checkpoint
---@field position string as a continuation
---@field member string? the process that last took it
---@field caught_up_after integer? a read that began after this write of the record has caught up
---@field cuts string[]?

---@class tributary.Leaf: tributary.Sighting
---@field span tributary.Span
---@field position tributary.Position
---@field caught_up_after integer

---@class tributary.Group
---@field private source tributary.FeedSource
---@field private from any
---@field private state_type tributary.StateType
---@field private leases tributary.HeldLeases
---@field private member string
---@field private has_joined boolean? it has seen the root
local Group = {}
Group.__index = Group

local WHOLE = { min = "", max = "FF" }
local AT_ONCE, ID_BYTES = 16, 8

---@param source tributary.FeedSource
---@param store tributary.Store where the records are
---@param logger tributary.Logger
---@param given { name: string, duration: number, from: any }
---@return tributary.Group
function Group.new(source, store, logger, given)
  local duration = given.duration
  local state_type = StateType.new({
    name = follower_record.STORAGE_NAME,
    brook_name = follower_record.BROOK,
    reducers_hash = given.name,
    serializer = core.json --[[@as tributary.Serializer]],
    -- Others take a holder that has not written for a duration to be dead.
    leases = { duration = duration, autosave = duration / 2, stamp_every = duration / 2 },
  }, store, tables.merge(logger, { error = logger.warn })) -- a lost position only repeats some rows
  state_type:require_feature("supports_conditions")
  return setmetatable({
    source = source,
    from = given.from,
    state_type = state_type,
    leases = HeldLeases.new(state_type, Backups.new(state_type), Listeners.new(store, logger)),
    member = core.random_id(),
  }, Group)
end

---It is short, since some containers tell keys apart by their first 100 bytes. It is the same in every
---kind of store, so that records which were copied along are found, and refused.
---@private
---@param span tributary.Span
---@return string
function Group:id_of(span)
  local named = { self.source.subject, sharing.plain(span.min), sharing.plain(span.max) }
  local digest = core.frame.digest(assert(core.json.encode(named)))
  return ("%02x"):rep(ID_BYTES):format(digest:byte(1, ID_BYTES))
end

---@return tributary.Failure
function Group:foreign_position()
  local text = "the positions of the follower '%s' are those of another store, or of one that was made again. "
    .. "Give it a new name, or delete its records"
  local name = self.state_type.definition.reducers_hash
  return failures.new("invalid_operation", text:format(name), { reason = "foreign_position" })
end

---@private
---@param span tributary.Span
---@param checkpoint any
---@return tributary.Position? position, tributary.Failure? failure
function Group:position_of(span, checkpoint)
  local is_whole = type(checkpoint) == "table"
    and type(checkpoint.position) == "string"
    and (checkpoint.cuts == nil or sharing.can_divide(span, checkpoint.cuts))
    and type(checkpoint.caught_up_after or 0) == "number"
  if not is_whole then
    local stream = self.state_type:stream(self:id_of(span))
    return nil,
      failures.new("corrupt", ("the follower's record %s is damaged"):format(tostring(stream)))
  end
  local position = positions.decode(self.source, checkpoint.position) -- its seal covers the kind of store
  return position, not position and self:foreign_position() or nil
end

---The first process to come decides where the follower starts.
---@private
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
function Group:create_root(call, entity, view)
  local position, failure = start.position(call, self.source, { from = self.from })
  if not position then
    return nil, failure
  end
  local state = self.state_type:encode({ position = positions.encode(self.source, position) })
  local root, unwritten = entity:change(call, function(found)
    return not found.state and tables.merge(Entity.revise(found, {}), { state = state }) or nil
  end, view)
  if self.has_joined and root and root.state == state then
    local text = "the records of the follower '%s' were deleted, so it starts again at its `from`"
    self.state_type.logger:warn(text:format(entity.key.stream.reducers_hash))
  end
  return root, unwritten
end

---@private
---@param call tributary.Call
---@param node { span: tributary.Span, inherited: tributary.Position? }
---@return tributary.Leaf|{ cuts: string[]? }|nil found, tributary.Failure? failure
function Group:look_at(call, node)
  local id, position = self:id_of(node.span), node.inherited
  local entity = self.state_type:entity(id) --[[@as tributary.Entity]]
  local view, failure = entity:read(call)
  if view and not view.state and not position then
    view, failure = self:create_root(call, entity, view)
  end
  if not view then
    return nil, failures.not_applied(failure)
  end
  self.has_joined = true
  local checkpoint, header = {}, view.header or {}
  if view.state then
    checkpoint = self.state_type:decode(entity.key, view.state)
    position, failure = self:position_of(node.span, checkpoint)
  end
  return position and {
    id = id,
    span = node.span,
    position = position,
    cuts = checkpoint.cuts,
    member = checkpoint.member,
    caught_up_after = checkpoint.caught_up_after or 0,
    writes = header.writes or 0,
    claim = header.lease,
    is_mine = self.leases:lease_of(id) ~= nil,
  },
    failure
end

---Every part inherits every undecided record, since a key does not tell its span. A part drops those of
---the others once they are decided.
---@private
---@param parent tributary.Leaf|{ cuts: string[] }
---@param nodes table[] gets its parts
---@return tributary.Failure?
function Group:add_parts(parent, nodes)
  for _, span in ipairs(sharing.divide(parent.span, parent.cuts)) do
    local at, _, failure = self.source.store._repository:clip_feed(parent.position.at, span)
    if not at then
      return failure
    end
    nodes[#nodes + 1] = { span = span, inherited = tables.merge(parent.position, { at = at }) }
  end
end

---Reads the tree, and makes its root if there is none.
---@param call tributary.Call
---@return tributary.Leaf[]? leaves, tributary.Failure? failure
function Group:survey(call)
  local leaves, level, first = {}, { { span = WHOLE } }, nil
  while level[1] and not first do
    local nodes, below = level, {}
    all.each(#nodes, call.blocking and 1 or AT_ONCE, function(position)
      local found, failure = self:look_at(call, nodes[position])
      if found and found.cuts then
        failure = self:add_parts(found, below)
      else
        leaves[#leaves + 1] = found
      end
      first = first or failure
    end, call)
    level = below
  end
  return not first and leaves or nil, first
end

---A span that this process has taken.
---@class tributary.Share
---@field id string
---@field lease tributary.Lease for this file alone
---@field span tributary.Span
---@field position tributary.Position

---@param call tributary.Call
---@param leaf tributary.Leaf
---@return tributary.Share? share nil alone if another process has it, or it has been divided
---@return tributary.Failure? failure
function Group:take(call, leaf)
  local function default()
    return { position = positions.encode(self.source, leaf.position) }
  end
  local lease, failure = self.leases:acquire(leaf.id, call:inner_options({ default = default }))
  if not lease then
    return nil, failure and failure.code ~= "conflict" and failure or nil
  end
  local position, damage = self:position_of(leaf.span, lease.state)
  if not position or lease.state.cuts then
    lease:release(call:inner_options())
    return nil, damage
  end
  lease.state.member = self.member
  return { id = leaf.id, lease = lease, span = leaf.span, position = position }
end

---The number of the last write to its record that a holder knows of.
---@param share tributary.Share
---@return integer
function Group.writes_of(share)
  return insight.writes(share.lease)
end

---@param share tributary.Share
---@return boolean
function Group.has_ended(share)
  return insight.has_ended(share.lease)
end

---@param share tributary.Share
---@return boolean
function Group.is_divided(share)
  return share.lease.state.cuts ~= nil
end

---Whether no other process can have the span. In a plain script it finds that out itself.
---@param call tributary.Call
---@param share tributary.Share
---@return boolean
function Group.is_held(call, share)
  if not share.lease:is_held() then
    insight.poll_if_unattended(share.lease, call)
  end
  return share.lease:is_held()
end

---Stores what has been noted. After a failure the lease's upkeep tries again, and says so.
---@param call tributary.Call
---@param share tributary.Share
function Group.save(call, share)
  if not Group.has_ended(share) then
    share.lease:save(call:inner_options())
  end
end

---Notes a position, for the lease's next save.
---@param share tributary.Share
---@param position tributary.Position
---@param caught_up_after integer?
function Group:note(share, position, caught_up_after)
  local checkpoint = share.lease.state
  if not Group.has_ended(share) then
    checkpoint.caught_up_after = caught_up_after or checkpoint.caught_up_after
    if not tables.equal(position, share.position) then
      checkpoint.position, share.position = positions.encode(self.source, position), position
    end
  end
end

---Divides a span in which a range has split, and lets go of it.
---@param call tributary.Call
---@param share tributary.Share
---@return boolean? was_divided, tributary.Failure? failure
function Group:divide(call, share)
  local ranges, failure = self.source:fetch("feed_spans", call)
  local cuts = ranges and sharing.cuts(share.span, ranges)
  if not cuts or not cuts[1] or Group.has_ended(share) then
    return false, failure
  end
  share.lease.state.cuts = cuts
  share.lease:release(call:inner_options()) -- after a failure its upkeep goes on trying
  return true
end

---Stores the positions, and lets go of every span.
---@param call tributary.Call
---@return tributary.Failure?
function Group:close(call)
  local jobs, first = self.leases:close(call:as_upkeep()), nil
  all.each(#jobs, call.blocking and 1 or AT_ONCE, function(position)
    local failure = jobs[position]()
    first = first or failure and failure.code ~= "conflict" and failure or nil
  end, call)
  return first
end

return Group
