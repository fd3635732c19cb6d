-- The support desk's jobs, as docs/command.md has them, beside a running server whose player earns a step
-- in every frame, and joins again at once whenever the lease ends.
local assert = require("luassert")
local beside = require("spec.support.beside")
local shell = require("spec.support.shell")
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  leases = { duration = 1.5, autosave = 600 },
  backups = true,
  default = function()
    return { bag = { "shield" }, steps = 0 }
  end,
}
local LEDGER = { name = "GAME.SHOP.LEDGER.V1", history = false }

local function blocks_under(heading)
  local section =
    assert(shell.read("docs/command.md"):match("\n### " .. heading .. "\n(.-)\n##"), heading)
  local blocks = {}
  for block in section:gmatch("```sh\n(.-)```") do
    blocks[#blocks + 1] = block
  end
  return blocks
end

local function buy_sword(player)
  table.insert(player.bag, "sword")
end

-- The player had a sword in the backup of three hours ago, and has lost it since.
local function give_history(host)
  local players, time = host:states(PLAYER.name), os.time
  rawset(os, "time", function()
    return time() - 3 * 3600
  end)
  local lease = assert(players:acquire("ada"))
  assert(lease:once("receipt", buy_sword) and lease:release())
  rawset(os, "time", time)
  assert(players:update("ada", function(player)
    return table.remove(player.bag) and player
  end))
  assert(host:states(LEDGER.name):save({ entity_id = "ada", state = { "receipt" } }))
end

local function start_server(host)
  local server = { loop = tributary.loop(), steps = 0, endings = {} }
  local function join()
    server.lease = assert(host:states(PLAYER.name):acquire("ada", {
      on_message = function(lease, message)
        table.insert(lease.state.bag, message.give)
      end,
      before_save = function(_, reason)
        server.lease = (reason == "save" or reason == "autosave") and server.lease or nil
      end,
      on_lost = function(_, reason, failure)
        table.insert(server.endings, reason .. (failure and " unsaved" or ""))
        return reason == "handed_over" and server.join()
      end,
    }))
  end
  function server.frame()
    if server.lease then
      server.steps, server.lease.state.steps = server.steps + 1, server.lease.state.steps + 1
    end
    server.loop:step(0.005)
  end
  function server.play_until(condition)
    local deadline = tributary.now() + 20
    while not condition() do
      assert.is_true(tributary.now() < deadline, "the server waited in vain")
      server.frame()
    end
  end
  server.join = join
  server.loop:spawn(join):wait()
  return server
end

-- `command` is the shell's words for `tributary`.
return function(command, address, connection_string)
  local options = { connection_string = connection_string, types = { PLAYER, LEDGER } }
  options.logger = tributary.logger(function() end)
  local host = assert(tributary.open(address, options))
  give_history(host)
  local players, server = host:states(PLAYER.name), start_server(host)
  local names = blocks_under("The names")[1]

  local function run(block, variables)
    local script = ('set -e\nexport TRIBUTARY_CONNECTION_STRING=%s\ntributary() { %s "$@"; }\n%s\nSTORE=%s\n%s\n%s'):format(
      shell.quote(connection_string),
      command,
      names,
      shell.quote(address),
      variables or "",
      block
    )
    local output, status = beside(shell.command("sh", shell.file(script)), server.frame)
    assert.equal(0, status, output)
    return output
  end
  local function bag_becomes(expected)
    server.play_until(function()
      return server.lease and table.concat(server.lease.state.bag, " ") == expected
    end)
  end

  local look, edit, send = tables.unpack(blocks_under("My sword is gone"))
  assert.matches('\n  /bag/1: added "sword"\n', run(look))
  assert.same({}, server.endings)
  run(send .. send)
  bag_becomes("shield sword")
  assert.same({}, server.endings)
  assert.matches('Edited [^\n]*\n  /bag/2: added "sword"\n', run(edit))
  bag_becomes("shield sword sword")
  assert.equal(server.steps, server.lease.state.steps)

  local preview, roll_back, undo = tables.unpack(blocks_under("Roll me back"))
  local time = run(preview):match("with the time (%S+Z)")
  local undo_time =
    run(roll_back, "TIME=" .. time):match("To undo it, restore the backup of (%S+Z)")
  bag_becomes("shield sword")
  local steps_before = server.steps - server.lease.state.steps
  assert.is_true(server.loop:spawn(server.lease.once, server.lease, "receipt", error):wait())
  run(undo, "UNDO=" .. undo_time)
  bag_becomes("shield sword sword")
  assert.equal(steps_before, players:load("ada").state.steps)
  assert.same({ "handed_over", "handed_over", "handed_over" }, server.endings)

  local usage = run(blocks_under("What takes the space%?")[1])
  assert.matches("GAME.WORLD.PLAYER.V1 +~backups", usage)

  run(blocks_under("Erase me")[1])
  server.play_until(function()
    return server.endings[4]
  end)
  assert.equal("deleted unsaved", server.endings[4])
  local left = host.services:get("snapshot_storage_provider"):keys({ entity_id = "ada" }):all()
  assert.same({ host:states(LEDGER.name):stream("ada"):at(0) }, left)
  assert(host:stop())
  server.loop:close()
end
