local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local BARE = { name = "GAME.WORLD.BARE.V1", history = false }
local FRAMED = { name = "GAME.WORLD.FRAMED.V1", history = false, leases = true }

describe("moving snapshots #once", function()
  local gateway = fixtures.gateway()
  local desk = require("spec.support.desk")(gateway)
  local exits, COSMOS = desk.exits, "cosmos:db/saves"

  local function age(address, seconds)
    fixtures.age(address:match("^sqlite:(.*)") or gateway, 9, seconds)
  end

  for _, case in ipairs({
    { "bare states, to Cosmos", BARE, COSMOS },
    { "bare states, to SQLite", BARE },
    { "frames, to Cosmos", FRAMED, COSMOS },
    { "frames, to SQLite", FRAMED },
  }) do
    describe("of " .. case[1], function()
      local definition, live, backup, states = case[2], nil, nil, nil

      local function states_at(address)
        states[address] = states[address]
          or select(2, desk.open(address, { definition })):states(definition.name)
        return states[address]
      end

      local function set(address, gold)
        assert(states_at(address):update("p", function()
          return { gold = gold }
        end))
      end

      local function gold(address)
        return states_at(address):load("p").state.gold
      end

      -- A full export and two incrementals, all older than any import.
      local function exports()
        local texts = {}
        for number = 1, 3 do
          set(live, number)
          age(live, 1000 - number * 100)
          texts[number] = number == 1 and exits(0, "export", live)
            or exits(0, "export", live, "--since", "1h")
        end
        return texts
      end

      before_each(function()
        live, backup, states = desk.new_file(), case[3] or desk.new_file(), {}
      end)

      it("backs up incrementally, but replaces a newer state only with --yes", function()
        set(live, 1)
        exits(0, "copy", live, backup)
        age(backup, 100)
        set(live, 2)
        assert.matches(
          "would be replaced",
          exits(0, "copy", live, backup, "--overwrite", "--dry-run")
        )
        assert.equal(1, gold(backup))
        assert.matches("1 replaced", exits(0, "copy", live, backup, "--overwrite", "--since", "1h"))

        age(backup, 100)
        set(live, 3)
        assert.matches(
          "|p|.*newer at the target.*%-%-yes",
          exits(1, "copy", backup, live, "--overwrite")
        )
        assert.equal(3, gold(live))
        exits(0, "copy", backup, live, "--overwrite", "--yes")
        assert.equal(2, gold(live))
      end)

      it("imports a full export and its incrementals, one by one", function()
        for number, text in ipairs(exports()) do
          exits(0, "import", backup, shell.file(text), "--overwrite")
          assert.equal(number, gold(backup))
        end
      end)

      it("imports them joined in file order, also again, and also after a partial run", function()
        local texts = exports()
        local all = shell.file(table.concat(texts))
        desk.open(backup)
        gateway:script({ method = "POST", path = "docs$", delay = 0.3 })
        exits(0, "import", backup, shell.file(texts[1] .. texts[2]), "--overwrite")
        assert.equal(2, gold(backup))
        assert.matches("1 replaced", exits(0, "import", backup, all, "--overwrite"))
        assert.matches("0 replaced", exits(0, "import", backup, all, "--overwrite"))
        assert.equal(3, gold(backup))
      end)

      it("does not import them over a state that was played since", function()
        local all = shell.file(table.concat(exports()))
        set(live, 4)
        assert.matches("Left 1 newer snapshot", exits(1, "import", live, all, "--overwrite"))
        assert.equal(4, gold(live))
      end)

      if definition == FRAMED then
        it("goes by their writes where times mislead", function()
          set(live, 1)
          exits(0, "copy", live, backup)
          set(live, 2)
          age(live, 1000)
          assert.matches("at write 3, .* at write 2", exits(1, "copy", backup, live, "--overwrite"))
          exits(0, "copy", live, backup, "--overwrite")
          set(backup, 10)
          set(live, 3)
          set(live, 4)
          assert.matches("each has writes", exits(1, "copy", live, backup, "--overwrite"))
          assert.equal(10, gold(backup))
        end)
      end
    end)
  end

  describe("of versions", function()
    local first, second = fixtures.stream("acc-1"), fixtures.stream("acc-2")
    local source, target, export

    before_each(function()
      source, target = desk.new_file(), desk.new_file()
      local store = desk.open(source)
      fixtures.fill(store, first, 1, 2)
      fixtures.fill(store, second, 1, 3)
      export = shell.file(exits(0, "export", source))
    end)

    it("creates nothing in a dry run", function()
      for _, address in ipairs({ target, COSMOS }) do
        assert.matches("Would create.* 5 copied", exits(0, "copy", source, address, "--dry-run"))
        assert.matches("Would create.* 5 copied", exits(0, "import", address, export, "--dry-run"))
      end
      assert.same({ false, {} }, { desk.exists(target), gateway:requests("POST") })
    end)

    it("imports only what passes the filters, and a dry run adds nothing to that", function()
      assert.matches("^3 copied", exits(0, "import", target, export, "--entity", "acc-2"))
      assert.matches(" 2 copied, 3 already", exits(0, "import", target, export, "--dry-run"))
      assert.same({ second }, desk.open(target):streams():all())
    end)

    it("fails on a filter that matches nothing, but not on a day without changes", function()
      for _, output in ipairs({
        exits(1, "copy", source, target, "--entity", "acc"),
        exits(1, "copy", source, target, "--entity", "acc", "--since", "1h"),
        exits(1, "export", source, "--entity", "acc"),
        exits(1, "import", target, export, "--entity", "acc"),
      }) do
        assert.matches("^tributary: no stream matches[^\n]*\n$", output)
      end
      assert.is_false(desk.exists(target))
      exits(0, "copy", source, target, "--entity", "acc-1", "--since", "2999-01-01")
    end)

    it("stops early at a file that is no export, in one message, and creates nothing", function()
      for line, words in pairs({
        ["gzip <" .. export] = "gzip",
        ["cat " .. source:sub(8)] = "a SQLite store",
        ["echo '{}'"] = "no export: line 1",
        ["env -u LD_PRELOAD yes 2>/dev/null | head -10000000 2>/dev/null"] = "no export: line 1",
        ["true"] = "cut short",
      }) do
        local output = desk.line_exits(1, line .. " | " .. desk.command("import", target, "-"))
        assert.matches("^tributary: [^\n]*" .. words .. "[^\n]*\n$", output)
      end
      assert.is_false(desk.exists(target))
    end)

    it("says in an export what it passed over, and import repeats that", function()
      exits(0, "copy", source, COSMOS)
      gateway:put("db", "saves", {
        id = "7",
        type = "snapshot",
        version = 7,
        snapshotPartitionKey = tostring(first),
        data = "not base64!",
      })
      desk.line_exits(1, desk.command("export", COSMOS) .. " >" .. export)
      local closing = tributary.json.decode(shell.read(export):match("([^\n]*)\n$"))
      assert.same({ 5, 1 }, { closing.snapshots, closing.missing })
      local output = exits(1, "import", target, export)
      assert.matches("lacks 1 snapshot.*5 copied", output)
      assert.matches("missing: " .. tostring(first:at(7)), output, 1, true)
    end)
  end)
end)
