-- Two real servers hand one busy player back and forth, over TLS.
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local notes = require("spec.support.handovers.notes")
local server = require("spec.support.handovers.server")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local HANDOVERS = tonumber(os.getenv("TRIBUTARY_SPEC_HANDOVERS")) or 15
local STORE, MESSAGES_A_SECOND = "cosmos:db/saves", 40
-- Slow calls fill the slots, and cost little processor time.
local FLOOD_DELAY = 0.3
-- A sender that is further behind than this no longer delivers at its rate.
local SLOWEST_SEND = 10

-- Without sanitizers, under which a frame's budget buys a fraction of the work.
describe("a player who changes in every frame and gets mail #once #builds", function()
  local gateway = fixtures.gateway()
  local folder, endings

  before_each(function()
    folder, endings = shell.folder(), {}
    shell.write(folder .. "/log", "")
  end)

  after_each(function()
    for _, ending in ipairs(endings) do
      ending()
    end
  end)

  local function log()
    return shell.read(folder .. "/log"):sub(-2000)
  end

  local function await(name)
    local came, note = pcall(fixtures.eventually, function()
      return notes.read(folder, name)
    end, 60)
    assert(came, ("no note %s came\n%s"):format(name, log()))
    return note
  end

  local function start_process(command)
    local process =
      shell.background(("exec %s >>%s 2>&1"):format(command, shell.quote(folder .. "/log")))
    endings[#endings + 1] = function()
      process:signal("KILL")
      process:finish()
    end
  end

  local function start_on_loop(first_turn)
    local code = "require('spec.support.handovers.server').run_on_loop(%q, %d)"
    start_process(shell.script(code:format(folder, first_turn)))
  end

  local function start_in_nginx(first_turn)
    local code = "require('spec.support.handovers.server').run_in_nginx(%q, %d)"
    local nginx = Nginx.start({
      http = ("%s error_log %s/log warn; init_worker_by_lua_block { %s }"):format(
        Nginx.directives_for(gateway),
        folder,
        code:format(folder, first_turn)
      ),
    })
    endings[#endings + 1] = function()
      nginx:stop()
    end
  end

  local function count(applied, numbers)
    for _, number in ipairs(numbers) do
      applied[number] = (applied[number] or 0) + 1
    end
  end

  -- Gives the frame that the turn ended with.
  local function expect_whole_turn(turn, first_frame, slots, applied)
    local report = await("ended-" .. turn)
    local context = ("turn %d\n%s"):format(turn, log())
    assert.same({ reason = "handed_over", first_frame = first_frame }, {
      reason = report.reason,
      first_frame = report.first_frame,
      failure = report.failure,
      problem = report.problem,
    }, context)
    assert.is_true(report.last_frame > first_frame, context)
    assert.is_true((report.outstanding_at_handover or 0) > slots, "no flood in " .. context)
    count(applied, report.messages)
    return report.last_frame
  end

  -- Gives how many were acknowledged.
  local function expect_each_once(outcomes, applied)
    local wrong, acknowledged = {}, 0
    for number, outcome in ipairs(outcomes) do
      local times, due = applied[number] or 0, outcome == "acknowledged" and 1 or 0
      if times ~= due and not (outcome == "outcome_unknown" and times == 1) then
        wrong[#wrong + 1] = ("%d was %s, and applied %d times"):format(number, outcome, times)
      end
      acknowledged = acknowledged + due
    end
    assert.same({}, wrong)
    assert.is_true(acknowledged > 0.9 * #outcomes, "too many messages were refused")
    return acknowledged
  end

  local function expect_no_loss(place, start_server, slots)
    local host = assert(
      tributary.open(
        STORE,
        { types = { server.PLAYER }, connection_string = gateway.connection_string }
      )
    )
    local store = host.services:get("snapshot_storage_provider")
    assert(store:write(server.flood_key(host), { data = "{}" }))
    gateway:configure({ latency = 0.005 })
    gateway:script({ path = "/docs/" .. server.FLOOD_VERSION, delay = FLOOD_DELAY, times = 1e9 })
    notes.write(folder, "settings", {
      store = STORE,
      connection_string = gateway.connection_string,
      turns = HANDOVERS + 1,
      callers = slots + 32,
      rate = MESSAGES_A_SECOND,
      lifetime = 120 + 5 * HANDOVERS,
    })
    for first_turn = 1, 2 do
      start_server(first_turn)
      assert.is_nil(await("connected-" .. first_turn).problem)
    end
    notes.write(folder, "played-0", true)
    await("played-1")
    start_process(shell.command(shell.lua, "spec/support/handovers/sender.lua", folder))

    local started, frames, applied = tributary.now(), 0, {}
    for turn = 1, HANDOVERS do
      frames = expect_whole_turn(turn, frames, slots, applied)
    end
    await("played-" .. HANDOVERS + 1)
    local seconds = tributary.now() - started
    notes.write(folder, "enough", true)
    local sent = await("sent")
    assert.is_true(sent.slowest < SLOWEST_SEND, ("a send took %.1f s"):format(sent.slowest))

    -- This process takes the player last, to see what is stored and what still waits.
    local lease = assert(host:states(server.PLAYER.name):acquire("p", {
      on_message = function(_, number)
        count(applied, { number })
      end,
    }))
    assert(lease:save())
    frames = expect_whole_turn(HANDOVERS + 1, frames, slots, applied)
    assert.equal(frames, lease.state.frames)
    for _, numbers in pairs(lease.state.messages) do
      count(applied, numbers)
    end
    assert(host:stop())
    io.stdout:write(
      ("# %s: %d handovers in %.0f s, %d frames, %d of %d messages, the slowest in %.1f s\n"):format(
        place,
        HANDOVERS,
        seconds,
        frames,
        expect_each_once(sent.outcomes, applied),
        #sent.outcomes,
        sent.slowest
      )
    )
  end

  it("loses nothing between flooded frame loops", function()
    expect_no_loss("frame loops", start_on_loop, 64)
  end)

  it("loses nothing between flooded nginx servers", function()
    expect_no_loss("nginx", start_in_nginx, 128)
  end)
end)
