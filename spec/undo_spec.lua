local new_player = require("spec.support.player")
local undoer = require("tributary.support.undo")

describe("undo", function()
  it("restores a table of any size in place", function()
    for size = 0, 310 do
      local list, expected = {}, {}
      for position = 1, size do
        list[position], expected[position] =
          position % 3 ~= 0 and position, position % 3 ~= 0 and position
      end
      local undo = undoer(list)
      for position = 1, size + 1 do
        list[position] = position % 2 == 0 and "changed" or nil
      end
      undo()
      assert.same(expected, list)
    end
  end)

  it("restores thousands of tables, and keeps those that the change dropped", function()
    local player = new_player(2000)
    local undo = undoer(player)
    for _, row in ipairs(player.inventory) do
      row.count, row.kind, row.cursed = 0, nil, true
    end
    player.quests = nil
    collectgarbage()
    undo()
    assert.same(new_player(2000), player)
  end)

  it("follows cycles, shared tables and long chains", function()
    local shared, root = { gold = 1 }, {}
    root.self, root.left, root.right = root, shared, shared
    local last = root
    for _ = 1, 20000 do
      last.next = {}
      last = last.next
    end
    local undo = undoer(root)
    shared.gold, root.self, root.left, last.added = 2, nil, {}, true
    undo()
    assert.same({ 1, true, true }, { shared.gold, root.self == root, root.left == shared })
    assert.same({}, last)
  end)

  it("has nothing to do for a state that is no table", function()
    undoer(nil)()
    undoer("text")()
  end)

  it("passes on what __pairs raises", function()
    local proxy = setmetatable({}, {
      __pairs = function()
        error("no listing", 0)
      end,
    })
    assert.same({ false, "no listing" }, { pcall(undoer, { proxy }) })
  end)
end)
