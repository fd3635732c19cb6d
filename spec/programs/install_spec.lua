local desk_jobs = require("spec.support.desk_jobs")
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local sdk = require("spec.support.sdk")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local ROCK = ("tributary-%s-1"):format(tributary._VERSION)
local ROCKSPEC = ("rockspec/%s.rockspec"):format(ROCK)

-- No spec needs a network.
local CONFIG = 'rocks_provided = { argparse = "0.7.1-1" }\n'
local AS_IN_OPENRESTY = [[
  if lua_version == "5.1" then
    lua_interpreter = "luajit"
    variables = { LUA_INCDIR = "/usr/include/luajit-2.1" }
  end]]
-- Each install builds the whole core, so they share a compiler cache.
local CACHED = "export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache "
  .. "CCACHE_DIR=$TMPDIR/ccache CCACHE_BASEDIR=$TMPDIR MAKEFLAGS=-j2; "

describe("the release's rockspec", function()
  it("differs from the dev one only in its version and its tag", function()
    local expected = shell
      .read("rockspec/tributary-dev-1.rockspec")
      :gsub('"dev%-1"', ('"%s-1"'):format(tributary._VERSION))
      :gsub('(url = "[^"]*")', ('%%1, tag = "v%s"'):format(tributary._VERSION))
    assert.equal(expected, shell.read(ROCKSPEC))
  end)
end)

describe("installed outside the checkout #builds", function()
  local gateway = fixtures.gateway()
  local folder, source

  -- A repository of the working tree's files, so that what is not committed yet is tested too.
  lazy_setup(function()
    folder = shell.folder()
    source = folder .. "/tributary"
    shell.check(([[
      mkdir %s && cp -R CMakeLists.txt LICENSE core lua rockspec examples %s && cd %s &&
      git init -q && git add . && git -c user.name=spec -c user.email=spec@localhost commit -qm Source &&
      git tag v%s
    ]]):format(source, source, source, tributary._VERSION))
    shell.write(folder .. "/config.lua", CONFIG)
    shell.write(
      ("%s/%s.rockspec"):format(folder, ROCK),
      (shell.read(ROCKSPEC):gsub('url = "[^"]*"', 'url = "git+file://' .. source .. '"'))
    )
  end)

  local function luarocks(where, version, tree, words)
    shell.check(
      CACHED
        .. ("cd %s && LUAROCKS_CONFIG=%s/config.lua luarocks --lua-version %s --tree %s/%s %s"):format(
          where,
          folder,
          version,
          folder,
          tree,
          words
        )
    )
  end

  -- Runs a command that sees only the tree's modules and the system's.
  local function with_tree(tree, version, command)
    local share = ("%s/%s/share/lua/%s"):format(folder, tree, version)
    return shell.check(
      ("cd %s && export LUA_PATH='%s/?.lua;%s/?/init.lua;;' LUA_CPATH='%s/%s/lib/lua/%s/?.so;;' && %s"):format(
        folder,
        share,
        share,
        folder,
        tree,
        version,
        command
      )
    )
  end

  local function expect_working(tree, version, lua)
    local program = shell.file(shell.read("README.md"):match("```lua\n(.-)```"))
    local variable = "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string
    assert.equal("125\n", with_tree(tree, version, shell.command("env", variable, lua, program)))
    assert.matches(
      "leaves 5 10 12",
      with_tree(tree, version, lua .. " tributary/examples/quick_start.lua")
    )
    assert.equal(
      "tributary " .. tributary._VERSION .. "\n",
      with_tree(tree, version, tree .. "/bin/tributary --version")
    )
  end

  local function expect_a_desk(tree)
    local command = ("env -u LUA_PATH -u LUA_CPATH %s/%s/bin/tributary"):format(folder, tree)
    for _, address in ipairs({ "cosmos:desk/saves", ("sqlite:%s/%s.db"):format(folder, tree) }) do
      desk_jobs(command, address, gateway.connection_string)
    end
  end

  it("by luarocks make, it exchanges snapshots with the official SDK", function()
    luarocks(source, "5.4", "made", "make " .. ROCKSPEC)
    expect_working("made", "5.4", "lua5.4")
    expect_a_desk("made")

    local connection_string, database =
      Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTP")), fixtures.unique_name()
    local stream = fixtures.stream()
    local function rock(...)
      return with_tree(
        "made",
        "5.4",
        "TRIBUTARY_CONNECTION_STRING="
          .. shell.quote(connection_string)
          .. " "
          .. shell.command("made/bin/tributary", ...)
      )
    end
    local path = folder .. "/payloads.db"
    local store = fixtures.store_of(fixtures.sqlite_host(path))
    for version, data in ipairs(sdk.PAYLOADS) do
      assert(store:write(stream:at(version), { data = data }))
    end
    rock("copy", "sqlite:" .. path, "cosmos:" .. database .. "/snapshots")
    for version, data in ipairs(sdk.PAYLOADS) do
      assert.is_true(
        sdk.document(stream:at(version), data).payload
          == sdk.read(connection_string, database, stream:at(version)).payload
      )
      sdk.write(connection_string, database, stream:at(10 + version), data)
      assert.is_true(data == rock("get", "cosmos:" .. database .. "/snapshots", tostring(stream)))
    end
  end)

  it("by the manual's line for LuaJIT, the command runs with no paths set", function()
    local words = shell.read("docs/installing.md"):match("luarocks %-%-lua%-version 5%.1 ([^#]*)#")
    shell.check(("rm -rf %s/build.luarocks"):format(source))
    luarocks(source, "5.1", "for-luajit", words)
    local command = ("cd %s && env -u LUA_PATH -u LUA_CPATH for-luajit/bin/tributary "):format(
      folder
    )
    assert.equal("tributary " .. tributary._VERSION .. "\n", shell.check(command .. "--version"))
    local host = fixtures.sqlite_host(folder .. "/luajit.db")
    fixtures.fill(fixtures.store_of(host), fixtures.stream(), 1, 1)
    assert.equal(
      "v1",
      shell.check(command .. shell.command("get", "sqlite:luajit.db", tostring(fixtures.stream())))
    )
    host:stop()
    expect_a_desk("for-luajit")
  end)

  for version, lua in pairs({ ["5.4"] = "lua5.4", ["5.1"] = "luajit" }) do
    it("by luarocks, from a git URL, for " .. lua, function()
      shell.write(folder .. "/config.lua", CONFIG .. AS_IN_OPENRESTY)
      luarocks(folder, version, "from-git", ("build %s.rockspec"):format(ROCK))
      expect_working("from-git", version, lua)
    end)

    it("by luarocks, from a packed rock, for " .. lua, function()
      shell.write(folder .. "/config.lua", CONFIG)
      luarocks(folder, version, "packed", ("pack %s.rockspec"):format(ROCK))
      luarocks(folder, version, "packed", ("install %s.src.rock"):format(ROCK))
      expect_working("packed", version, lua)
    end)
  end

  it("by cmake --install, it also links statically into a C program with threads", function()
    shell.check(
      CACHED
        .. ("cd %s && cmake -S tributary -B build && cmake --build build && cmake --install build --prefix prefix"):format(
          folder
        )
    )
    expect_working("prefix", "5.4", "lua5.4")
    local flags =
      "$(PKG_CONFIG_PATH=$(dirname $(find prefix -name tributary.pc)) pkg-config --cflags --libs tributary lua5.4)"
    shell.check(
      ("cd %s && cc -Wall -Wextra -Werror tributary/examples/embed/main.c -pthread %s -o embed"):format(
        folder,
        flags
      )
    )
    shell.write(
      folder .. "/linked.cpp",
      "#include <tributary.h>\nint main(int count, char **) { return count > 9 && luaopen_tributary_core(nullptr); }"
    )
    shell.check(("cd %s && c++ linked.cpp %s -o linked && ./linked"):format(folder, flags))

    local embed = "LUA_CPATH= ./embed tributary/examples/embed/worker.lua visits.db"
    assert.matches("last saw 100\n", with_tree("prefix", "5.4", embed))
    assert.matches(
      "last saw 100\n",
      with_tree(
        "prefix",
        "5.4",
        "TRIBUTARY_CONNECTION_STRING=" .. shell.quote(gateway.connection_string) .. " " .. embed
      )
    )
  end)
end)
