# spec/run --account [--yes]: the store's contract and the probes, on the account of
# TRIBUTARY_CONNECTION_STRING. spec/run sources this. It ends with 0 if all held and the database
# is gone, 1 if not, 2 if it did not start, and 130 after a signal.
if [[ $# -gt 1 || ${1:---yes} != --yes ]]; then
  say "Usage: spec/run --account [--yes]"
  exit 2
fi

need_packages $build_packages lua-busted lua-dkjson lua-socket
build 5.4
use_build 5.4

TRIBUTARY_SPEC_DATABASE=tributary-check-$(od -An -N6 -tx1 /dev/urandom | tr -d ' \n')
export TRIBUTARY_SPEC_DATABASE TRIBUTARY_SPEC_LUA=lua5.4 TRIBUTARY_SPEC_KEY=$emulator_key
lua5.4 spec/account/main.lua plan || exit 2
if [[ -t 0 && $# == 0 ]]; then
  read -r -p "Go on? [y/N] " answer || true
  [[ $answer == [yY] || $answer == [yY]es ]] || exit 2
fi

make_scratch
interrupted=
trap 'interrupted=1' INT TERM HUP PIPE

# step NAME COMMAND...: runs it, with its output in $scratch/NAME. It has a session of its own, so a
# terminal's Ctrl-C reaches only this script, which ends a test and lets any other step finish. Each
# step has ended before the next starts, so that none can make the database again once it is removed.
step() {
  local id status=0
  setsid "${@:2}" >"$scratch/$1" 2>&1 </dev/null &
  id=$!
  while kill -0 $id 2>/dev/null; do
    if [[ $interrupted && ($1 == contract || $1 == probes) ]]; then kill $id 2>/dev/null || true; fi
    wait $id 2>/dev/null || true
  done
  wait $id || status=$?
  return $status
}

# From here on nothing may end the script early, not even a terminal that has gone.
set +e
if step create lua5.4 spec/account/main.lua create; then
  [[ $interrupted ]] || say "Running the probes"
  [[ $interrupted ]] || step probes lua5.4 spec/account/main.lua probe
  [[ $interrupted ]] || say "Running the store's contract"
  [[ $interrupted ]] || step contract lua5.4 spec/support/launch.lua blocking --output=TAP \
    --helper=spec/account/provider.lua spec/store/contract_spec.lua
fi
if ! grep -q '^refused' "$scratch/create"; then
  say "Removing $TRIBUTARY_SPEC_DATABASE"
  step remove lua5.4 spec/account/main.lua remove
fi
lua5.4 spec/account/main.lua report "$scratch" "$(git describe --always --dirty 2>/dev/null)"
status=$?
[[ $interrupted ]] && exit 130
exit $status
