-- Each command that changes a store, against each kind of record.
local beside = require("spec.support.beside")
local desks = require("spec.support.desk")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local shell = require("spec.support.shell")
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local NAME = "GAME.WORLD.PLAYER.V1"
local STREAM = "GAME.WORLD.PLAYER|" .. NAME .. "|p|"
local KEY = tributary.parse_stream_key(STREAM):at(0)
local NOTES = ("ab"):rep(200)
local LEASES = { duration = 0.6, autosave = 600 }

local COMMANDS = { "put", "edit", "restore", "copy", "import", "send", "prune", "delete", "erase" }
-- "state": it replaces the state, and keeps the header. "whole": it replaces both. "mail": it adds a message.
-- stylua: ignore
local RESULTS = {
  --                 put      edit       restore  copy     import   send       prune   delete  erase
  bare           = { "state", "state",   "state", "whole", "whole", "refused", "kept", "gone", "gone" },
  framed         = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  compressed     = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  leased         = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  first_in_trade = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  other_in_trade = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  with_mail      = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  with_backups   = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
  damaged        = { "whole", "refused", "whole", "whole", "whole", "refused", "kept", "gone", "gone" },
  newer_schema   = { "state", "state",   "state", "whole", "whole", "mail",    "kept", "gone", "gone" },
}
local TYPES = {
  bare = {},
  compressed = { leases = LEASES, compression = "zstd" },
  with_backups = { leases = LEASES, backups = { every = 0 } },
  newer_schema = { leases = LEASES, migrations = { fixtures.merge, fixtures.merge } },
}

local function new_player()
  return { gold = 1, steps = 0, notes = NOTES }
end

local function trade(case, first, other)
  local leases = { assert(case.players:acquire(first)), (assert(case.players:acquire(other))) }
  for _, lease in ipairs(leases) do
    lease.state.steps = 5
  end
  assert(case.host:save_together(leases)) -- in a script, nothing then rolls it forward
  case.steps, case.has_partner = 5, true
end

-- Each takes a player who has 100 gold and, in a frame, a receipt.
local SETUPS = {}

function SETUPS.leased(case)
  local function on_lost(_, reason, failure)
    case.ending = reason .. (failure and " unsaved" or "")
  end
  case.lease =
    case.loop:spawn(case.players.acquire, case.players, "p", { on_lost = on_lost }):wait()
  case.lease.state.steps, case.steps = 5, 5
end

function SETUPS.first_in_trade(case)
  trade(case, "p", "partner")
end

function SETUPS.other_in_trade(case)
  trade(case, "partner", "p")
end

function SETUPS.with_mail(case)
  assert(case.players:send("p", "earlier"))
end

function SETUPS.damaged(case)
  local envelope = case.store:read(KEY)
  assert(
    case.store:write(
      KEY,
      { data = envelope.data:sub(1, 40), data_content_type = envelope.data_content_type }
    )
  )
end

local function header_of(envelope)
  local read = envelope and frame.is_one(envelope.data) and frame.read(envelope.data)
  return read and tributary.json.decode(read.header) or {}, read and read.state.encoding
end

local CHECKS = {}

function CHECKS.refused(case)
  assert.equal(case.before.etag, case.after.etag)
end

function CHECKS.kept(case)
  assert.same({ case.before.etag, case.backups }, { case.after.etag, case.players:backups("p") })
  assert.is_true(not case.lease or case.lease:is_held())
end

function CHECKS.mail(case)
  local before, after = header_of(case.before), header_of(case.after)
  assert.same(
    { #(before.mail or {}) + 1, '"hello"' },
    { #after.mail, after.mail[#after.mail].body }
  )
  assert.equal(100, case.players:load("p").state.gold)
  assert.is_true(not case.lease or case.lease:is_held())
end

function CHECKS.whole(case, command)
  assert.equal(command == "restore" and 1 or 7, case.players:load("p").state.gold)
  assert.equal(case.lease and "handed_over", case.ending)
end

function CHECKS.state(case, command)
  local before, encoding = header_of(case.before)
  local after, new_encoding = header_of(case.after)
  CHECKS.whole(case, command)
  assert.equal(command == "edit" and case.steps or 0, case.players:load("p").state.steps)
  assert.same({
    before.life,
    before.operations,
    before.mail,
    before.schema,
    encoding,
    case.before.data_content_type,
  }, {
    after.life,
    after.operations,
    after.mail,
    after.schema,
    new_encoding,
    case.after.data_content_type,
  })
  assert.is_nil(after.lease)
  if case.backups[1] then
    local undo = case.players:load("p", { backup = math.huge }).state
    assert.same({ 100, case.steps }, { undo.gold, undo.steps })
  end
end

function CHECKS.gone(case)
  assert.same({}, case.store:keys({ entity_id = "p" }):all())
  while case.lease and not case.ending do
    case.loop:step(0.05)
  end
  assert.equal(case.lease and "deleted unsaved", case.ending)
end

for _, store in ipairs({ "Cosmos", "SQLite" }) do
  describe("on " .. store .. " #once,", function()
    local gateway = fixtures.gateway()
    local desk = desks(gateway)
    local replacement = assert(tributary.json.encode(fixtures.merge(new_player(), { gold = 7 })))

    local function source()
      local address = desk.new_file()
      assert(desk.open(address):write(KEY, { data = replacement }))
      return address
    end

    local function line_for(command, address)
      if command == "put" then
        return desk.command("put", address, tostring(KEY), "--overwrite")
          .. " <"
          .. shell.file(replacement)
      elseif command == "copy" then
        return desk.command("copy", source(), address, "--overwrite", "--yes")
      elseif command == "import" then
        return desk.command("export", source())
          .. " | "
          .. desk.command("import", address, "-", "--overwrite", "--yes")
      end
      return desk.command(
        command,
        address,
        tables.unpack(({
          edit = { STREAM, "--set", "/gold=7", "--yes" },
          restore = { STREAM, "2999-01-01", "--yes" },
          send = { STREAM, '"hello"' },
          prune = { "--yes" },
          delete = { "--entity", "p", "--yes" },
          erase = { "--entity", "p", "--yes" },
        })[command])
      )
    end

    local function prepare(kind, command, address)
      local definition = fixtures.merge(
        { name = NAME, history = false, default = new_player },
        TYPES[kind] or { leases = LEASES }
      )
      local case = { loop = tributary.loop(), steps = 0 }
      case.store, case.host = desk.open(address, { definition })
      case.players = case.host:states(NAME)
      assert(case.players:update("p", new_player))
      if command == "restore" then
        assert(case.players:backup("p"))
      end
      local quiet = select(
        2,
        desk.open(address, { fixtures.merge(fixtures.merge({}, definition), { backups = false }) })
      )
      assert(quiet:states(NAME):update("p", function(player)
        player.gold = 100
        return player
      end, { operation_id = definition.leases and "receipt" }))
      local _ = SETUPS[kind] and SETUPS[kind](case)
      case.before, case.backups = case.store:read(KEY), case.players:backups("p")
      return case
    end

    for kind, results in pairs(RESULTS) do
      for column, command in ipairs(COMMANDS) do
        it(("%s of a record that is %s: %s"):format(command, kind, results[column]), function()
          local address = store == "Cosmos" and "cosmos:db/saves" or desk.new_file()
          local case = prepare(kind, command, address)
          local output, status = beside(line_for(command, address), function()
            case.loop:step(0.01)
          end)
          assert.equal(results[column] == "refused" and 1 or 0, status, output)
          case.after = case.store:read(KEY)
          CHECKS[results[column]](case, command)
          if case.has_partner then
            assert.equal(5, case.players:load("partner").state.steps)
          end
          case.loop:close()
        end)
      end
    end
  end)
end
