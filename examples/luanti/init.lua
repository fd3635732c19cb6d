-- A Luanti mod that keeps each player's inventory under a lease. Servers that share a store hand the
-- inventory to each other, and it is never on two at once. examples/luanti/run starts a server with it.
local ie = core.request_insecure_environment()
assert(ie ~= nil, "add this mod to secure.trusted_mods")
local tributary = ie.require("tributary.adapters.luanti").load(ie)

local INVENTORY =
  { name = "GAME.WORLD.INVENTORY.V1", history = false, leases = { duration = 6, autosave = 5 } }
-- No other mod can change a setting whose name starts with "secure".
local STORE = core.settings:get("secure.tributary_store")
  or "sqlite:" .. core.get_worldpath() .. "/inventories.db"
local LEVELS = { info = "info", warn = "warning", error = "error" }

local logger = tributary.logger(function(level, message)
  core.log(LEVELS[level], "[tributary] " .. message)
end)
local host = assert(tributary.open(STORE, { types = { INVENTORY }, logger = logger }))
local inventories, loop = host:states(INVENTORY.name), tributary.loop({ logger = logger })

-- By name: the visit of each player who is online, and the task that last joined or left.
local visits, last_task = {}, {}

local function read_inventory(player)
  local lists = {}
  for list, stacks in pairs(player:get_inventory():get_lists()) do
    lists[list] = {}
    for slot, stack in ipairs(stacks) do
      lists[list][slot] = stack:to_string()
    end
  end
  return lists
end

local function write_inventory(player, lists)
  local inventory = player:get_inventory()
  for list in pairs(inventory:get_lists()) do
    inventory:set_list(list, {})
  end
  for list, stacks in pairs(lists) do
    inventory:set_size(list, #stacks)
    inventory:set_list(list, stacks)
  end
end

-- Without the lease, what a player holds is Luanti's old copy, which must not be spent or dropped at a
-- death. So it is put aside in the player's metadata, and "interact" is swapped for this privilege. Luanti
-- stores each pair in one write, so after a crash both can still be given back.
core.register_privilege("awaits_inventory", { give_to_singleplayer = false, give_to_admin = false })
local PUT_ASIDE = "tributary_inventory:put_aside"

local function allow_interaction(player, is_allowed)
  local name = player:get_player_name()
  local privileges = core.get_player_privs(name)
  if privileges.interact or privileges.awaits_inventory then
    privileges.interact, privileges.awaits_inventory = is_allowed or nil, not is_allowed or nil
    core.set_player_privs(name, privileges)
  end
end

local function freeze(player)
  local meta = player:get_meta()
  if not meta:contains(PUT_ASIDE) then
    meta:set_string(PUT_ASIDE, core.serialize(read_inventory(player)))
  end
  write_inventory(player, {})
  allow_interaction(player, false)
end

-- A player who is new to the store has no lists there, and keeps what Luanti had.
local function thaw(player, lists)
  local meta = player:get_meta()
  write_inventory(player, lists or core.deserialize(meta:get_string(PUT_ASIDE)))
  meta:set_string(PUT_ASIDE, "")
  allow_interaction(player, true)
end

-- A player can leave, and come back, while the store is still answering.
local function in_turn(name, fn)
  local earlier = last_task[name]
  last_task[name] = loop:spawn(function()
    if earlier then
      pcall(earlier.wait, earlier)
    end
    xpcall(fn, function(problem)
      logger:error(name .. ": " .. tostring(problem))
    end)
  end)
end

local function join(name, visit)
  local function turn_away(text)
    if visits[name] == visit then
      core.kick_player(name, text)
    end
  end
  local lease, message = inventories:acquire(name, {
    before_save = function(saved, reason)
      if visit.is_playing then
        saved.state = read_inventory(visit.player)
        if reason == "handover" or reason == "release" then -- the last save
          visit.is_playing = false
          freeze(visit.player)
        end
      end
    end,
    after_change = function(changed) -- for a mod that goes on to use once, messages or transact
      if visit.is_playing then
        write_inventory(visit.player, changed.state)
      end
    end,
    on_lost = function(_, reason)
      turn_away("Your inventory is no longer here: " .. reason)
    end,
  })
  visit.lease = lease
  if not lease then
    logger:error(name .. ": " .. message)
    turn_away("Your inventory could not be loaded. Please try again.")
  elseif visits[name] == visit then
    thaw(visit.player, lease.state)
    visit.is_playing = true
    core.chat_send_player(name, "Your inventory has arrived.")
  end
end

core.register_on_joinplayer(function(player)
  local name, visit = player:get_player_name(), { player = player }
  visits[name] = visit
  freeze(player)
  in_turn(name, function()
    join(name, visit)
  end)
end)

core.register_on_leaveplayer(function(player)
  local name = player:get_player_name()
  local visit = visits[name]
  if visit.is_playing then -- the player's object is about to go
    visit.lease.state = read_inventory(player)
  end
  visits[name], visit.is_playing = nil, false
  in_turn(name, function()
    if visit.lease then
      visit.lease:release() -- the library keeps trying, and logs any loss
    end
  end)
end)

core.register_globalstep(function()
  loop:step(0, { budget = 0.005 })
end)

core.register_on_shutdown(function()
  assert(host:stop({ timeout = 10 }))
end)
