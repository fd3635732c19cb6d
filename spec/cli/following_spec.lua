local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local BARE = { name = "GAME.WORLD.BARE.V1", history = false }
local LEASED = { name = "GAME.WORLD.LEASED.V1", history = false, leases = true }

function LEASED.default()
  return { gold = 100 }
end

describe("following a store #once", function()
  local gateway = fixtures.gateway()
  local desk = require("spec.support.desk")(gateway)
  local exits, COSMOS = desk.exits, "cosmos:db/saves"
  local running

  local function start(...)
    running = shell.background("exec " .. desk.command(...))
    return running
  end

  local function interrupt()
    local process = running
    running = nil
    process:signal("INT")
    return process.finish()
  end

  after_each(function()
    return running and interrupt()
  end)

  -- Reads lines until one has that text.
  local function await(text)
    local seen = ""
    repeat
      local line = assert(running.read(), seen)
      seen = seen .. line .. "\n"
    until line:find(text, 1, true)
    return seen
  end

  local function contents(store)
    local found = {}
    for key in store:keys():each() do
      local envelope = assert(store:read(key))
      found[tostring(key)] = { envelope.data, envelope.data_content_type }
    end
    return found
  end

  local function set(states, id, gold)
    assert(states:update(id, function()
      return { gold = gold }
    end))
  end

  for name, cosmos in pairs({ SQLite = false, Cosmos = COSMOS }) do
    it("watch prints the changes of " .. name .. " from now on", function()
      local address = cosmos or desk.new_file()
      local store, host = desk.open(address, { BARE, LEASED })
      set(host:states(BARE.name), "ada", 1)
      start("watch", address, "--entity", "ada")
      assert.equal("Watching for changes.", running.read())

      set(host:states(BARE.name), "bo", 2)
      set(host:states(LEASED.name), "ada", 3)
      local line = assert(tributary.json.decode(running.read()))
      assert.same(
        { "ada", LEASED.name, 0, { gold = 3 } },
        { line.entity_id, line.snapshot_storage_name, line.version, line.state }
      )
      assert.equal(store:read(tributary.parse_snapshot_key(line.key)).modified_at, line.modified_at)

      assert(store:write(fixtures.stream("ada", "\27[2J"):at(4), { data = "\0\255" }))
      local text = running.read()
      assert.not_matches("%c", text)
      assert.equal("AP8=", tributary.json.decode(text).data)
      assert.equal("tributary: interrupted\n", interrupt())

      local _, lines =
        exits(0, "watch", address, "--since", "1h", "--until-quiet", "0s"):gsub("sequence", "")
      assert.equal(4, lines)
    end)
  end

  it("watch outlasts an outage, and ends if the container is made again", function()
    local states = select(2, desk.open(COSMOS, { BARE })):states(BARE.name)
    set(states, "ada", 1)
    start("watch", COSMOS, "--timeout", "1")
    await("Watching")
    gateway:chaos({
      seed = 1,
      rate = 1,
      rules = { { method = "GET", path = "/docs$", drop = "before" } },
    })
    set(states, "ada", 2)
    await("trying again")
    gateway:chaos()
    await('"gold":2')
    gateway:create_container("db", "saves", { paths = { "/snapshotPartitionKey" }, version = 2 })
    await("made again")
    running.finish()
    running = nil
  end)

  for name, rule in pairs({ start = "/pkranges$", ["first page"] = "/docs$" }) do
    it("watch and copy --follow outlast an outage at their feed's " .. name, function()
      local states = select(2, desk.open(COSMOS, { BARE })):states(BARE.name)
      local outage =
        { seed = 1, rate = 1, rules = { { method = "GET", path = rule, status = 503 } } }
      for gold, case in ipairs({
        { '"gold":1', "watch", COSMOS },
        { "Caught up with %S+ 1 copied", "copy", COSMOS, desk.new_file(), "--follow" },
      }) do
        gateway:chaos(outage)
        start(case[2], "--timeout", "1", tables.unpack(case, 3))
        await("trying again")
        set(states, "ada", gold)
        gateway:chaos()
        repeat
          local line = assert(running.read())
        until line:find(case[1])
        interrupt()
      end
    end)
  end

  for name, case in pairs({
    ["a container to another"] = { COSMOS, "cosmos:db/moved" },
    ["a container to a file"] = { COSMOS },
    ["a file to a container"] = { nil, COSMOS },
  }) do
    it("copy --follow moves " .. name .. " while it is written", function()
      local from, to = case[1] or desk.new_file(), case[2] or desk.new_file()
      local source, host = desk.open(from, { BARE, LEASED })
      local bare, leased, round = host:states(BARE.name), host:states(LEASED.name), 0
      local function play()
        round = round + 1
        for player = 1, 10 do
          set(bare, "p" .. player, round)
        end
        fixtures.fill(source, fixtures.stream(), round, round)
        assert(host:transact({ leased:ref("a"), leased:ref("b") }, function(_, a, b)
          a.gold, b.gold = a.gold - 1, b.gold + 1
        end))
      end
      play()
      local lease = assert(leased:acquire("held"))
      assert(lease:save())

      start("copy", from, to, "--follow", "--until-quiet", "3s")
      for _ = 1, 20 do
        play()
      end
      local output = await("Caught up")
      -- The copy has this lease. Waiting for its holder there would show as a bid at the target.
      lease.state.gold = 7
      assert(lease:release())
      for step = 1, 30 do
        play()
        if case[1] and step % 10 == 0 then
          gateway:call("repartition", { database = "db", container = "saves", split = 1 })
        end
        tributary.sleep(0.04)
      end
      output, running = output .. running.finish(), nil
      assert.matches(
        "\n%d+ copied, %d+ already there, [1-9]%d* replaced, 0 differing, 0 failed\n$",
        output
      )
      assert.same(contents(source), contents((desk.open(to))))
      for _, request in ipairs(case[2] == "cosmos:db/moved" and gateway:requests("PUT") or {}) do
        local body = request.path:find("/moved/") and tributary.json.decode(request.body)
        assert.not_matches('"request"', body and require("mime").unb64(body.data) or "")
      end
    end)
  end

  it("copy --follow replaces its own copy, though that is later than the change", function()
    local from, to = desk.new_file(), COSMOS
    local states = select(2, desk.open(from, { BARE })):states(BARE.name)
    desk.open(to)
    set(states, "ada", 1)
    gateway:requests()
    gateway:script({ method = "POST", path = "/docs$", skip = 2, delay = 3.5 }) -- after its log's
    start("copy", from, to, "--follow")
    local posts = 0
    fixtures.eventually(function()
      posts = posts + #gateway:requests("POST")
      return posts >= 3
    end)
    set(states, "ada", 2)
    assert.matches("1 copied, 0 already there, 1 replaced, 0 differing", await("Caught up"))
  end)

  it("copy --follow leaves what is newer at the target alone, unless told", function()
    local from, to = desk.new_file(), desk.new_file()
    local old = select(2, desk.open(from, { BARE })):states(BARE.name)
    local new = select(2, desk.open(to, { BARE })):states(BARE.name)
    set(old, "ada", 1)
    fixtures.age(from:match(":(.*)"), 0, 100)
    set(new, "ada", 2)
    assert.matches(
      "it is newer at the target",
      exits(1, "copy", from, to, "--follow", "--until-quiet", "0s")
    )
    assert.equal(2, new:load("ada").state.gold)
    exits(0, "copy", from, to, "--follow", "--until-quiet", "0s", "--yes")
    assert.equal(1, new:load("ada").state.gold)
  end)

  it("refuses flags that would have no effect", function()
    local from, to = desk.new_file(), desk.new_file()
    assert.matches("is for %-%-follow", exits(2, "copy", from, to, "--until-quiet", "1s"))
    assert.matches("excludes %-%-dry%-run", exits(2, "copy", from, to, "--follow", "--dry-run"))
  end)
end)
