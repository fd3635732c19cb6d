# Runs commands that print TAP side by side, and adds up their results. It needs $scratch.

cores=$(getconf _NPROCESSORS_ONLN)
job_groups=()
job_commands=()

# add_job GROUP COMMAND...
add_job() {
  job_groups+=("$1")
  job_commands+=("$(printf '%q ' "${@:2}")")
}

# run_job NUMBER: shows all but its passes. A crash, a timeout or a sanitizer's finding is a failure.
run_job() {
  local folder=$scratch/job-$1 status=0 TIMEFORMAT='%1R s, CPU %1U + %1S s'
  # Findings go to files, so that one in any child process is seen. LeakSanitizer can guess the bounds
  # of a loaded library's thread-local block wrongly, and then crashes; the second option stops that.
  export ASAN_OPTIONS=log_path=$folder/finding:intercept_tls_get_addr=0
  export UBSAN_OPTIONS=log_path=$folder/finding
  eval "exec timeout ${SPEC_TIMEOUT:-1200} ${job_commands[$1]}" >"$folder/tap" 2>&1 </dev/null &
  trap 'kill $!; exit' TERM
  { time wait $! || status=$?; } 2>"$folder/time"
  trap - TERM
  if ! grep -aq '^not ok ' "$folder/tap" && { ((status != 0)) || ! grep -aq '^1\.\.' "$folder/tap"; }; then
    echo "not ok - ${job_commands[$1]}ended with status $status, after: $(tail -n 1 "$folder/tap")" >>"$folder/tap"
  fi
  # LeakSanitizer writes this one line if a process is killed during its check at exit. Specs do kill processes.
  if grep -qsv 'Unable to get registers from thread' "$folder"/finding.*; then
    { echo "not ok - a sanitizer's finding in ${job_commands[$1]}"; cat "$folder"/finding.*; } >>"$folder/tap"
  fi
  grep -avE '^(ok |1\.\.|# ok |TAP version)' "$folder/tap" | sed "s/^not ok [0-9 ]*-/not ok, ${job_groups[$1]}:/" || true
  [[ -z ${SPEC_TIMES:-} ]] || echo "# $(<"$folder/time"): ${job_commands[$1]##*launch.lua}"
}

# Returns when a core is idle, or when the last job has been taken.
await_idle_core() {
  local runnable
  until [[ -d $scratch/job-$((${#job_commands[@]} - 1)) ]]; do
    sleep "0.$((RANDOM % 8 + 2))" # so that the workers do not all see the same idle core
    IFS=' /' read -r _ _ _ runnable _ </proc/loadavg
    ((runnable > cores)) || break # the count includes this process
  done
}

# work [COMMAND]: runs the jobs that no other worker has taken, and that command before it takes each.
work() {
  local number
  "$@"
  for number in "${!job_commands[@]}"; do
    if [[ ! -d $scratch/job-$number ]] && mkdir "$scratch/job-$number" 2>/dev/null; then # only one can
      run_job "$number"
      "$@"
    fi
  done
}

# run_jobs WORKERS SPARE_WORKERS: a spare one takes a job only while a core is idle. It fails if a test
# does, or if a group has none.
run_jobs() {
  local worker workers=() number group passed=0 failed=0
  local -A good bad
  for ((worker = 0; worker < $1 + $2; worker++)); do
    if ((worker < $1)); then work; else work await_idle_core; fi &
    workers+=($!)
    servers+=($!) # so that an interrupt ends it too
  done
  wait "${workers[@]}"
  servers=("${servers[@]:0:${#servers[@]}-${#workers[@]}}")

  for number in "${!job_commands[@]}"; do
    group=${job_groups[number]}
    good[$group]=$((${good[$group]:-0} + $(grep -ac '^ok ' "$scratch/job-$number/tap" || true)))
    bad[$group]=$((${bad[$group]:-0} + $(grep -ac '^not ok ' "$scratch/job-$number/tap" || true)))
  done
  while read -r group; do
    ((${good[$group]} + ${bad[$group]} > 0)) || bad[$group]=1
    printf '%-20s %4d ok, %d not ok\n' "$group" "${good[$group]}" "${bad[$group]}"
    passed=$((passed + ${good[$group]}))
    failed=$((failed + ${bad[$group]}))
  done < <(printf '%s\n' "${!good[@]}" | sort)
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
