-- Earlier releases, built from this clone's history, to run beside the working tree.
local shell = require("spec.support.shell")

local release = {}

-- The release's own script builds it, since ours may have changed. The marker comes last, so that a
-- build which was interrupted starts again.
local BUILD = [=[
set -euo pipefail
commit=$1 lua=$2 root=$PWD/.build/release-$1
mkdir -p "$root"
exec 9>"$root/lock" # specs run side by side
flock 9
if [[ ! -e $root/built-$lua ]]; then
  git archive "$commit" | tar -x -C "$root"
fi
script=$root/examples/support/checkout.sh
[[ -e $script ]] || script=$root/spec/support/setup.sh # where the first release has it
source "$script"
if [[ ! -e $root/built-$lua ]]; then
  need_packages $build_packages
  build "plain-$lua" -DTRIBUTARY_LUA="$lua"
  touch "$root/built-$lua"
fi
use_build "plain-$lua"
printf '\nLUA_PATH=%s\nLUA_CPATH=%s\n' "$LUA_PATH" "$LUA_CPATH"
]=]

-- Builds a commit in .build, once, for "5.4" or "jit"; by default for the Lua of this run. It gives
-- the two assignments for `env` with which a process loads that release, both its Lua and its C.
function release.build(commit, lua)
  lua = lua or (shell.lua == "luajit" and "jit" or "5.4")
  local found, status = shell.run(
    shell.plain(shell.command("git", "rev-parse", "--verify", "--quiet", commit .. "^{commit}"))
  )
  if status ~= 0 then
    error(
      ("the commit %s is not in this clone, so that release cannot be built: use a full clone, or `git fetch --unshallow`\n%s"):format(
        commit,
        found
      ),
      0
    )
  end
  local output = shell.check(
    shell.plain(shell.command("bash", "-c", BUILD, "bash", found:match("(%x+)\n$"), lua))
  )
  return output:match("\n(LUA_PATH=[^\n]*)\n(LUA_CPATH=[^\n]*)\n$")
end

return release
