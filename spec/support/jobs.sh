# Runs commands that print TAP side by side, and adds up their results. It needs $scratch.

job_groups=()
job_commands=()

# add_job GROUP COMMAND...
add_job() {
  job_groups+=("$1")
  job_commands+=("$(printf '%q ' "${@:2}")")
}

# run_job NUMBER: shows all but its passes. A crash, a timeout or a sanitizer's finding is a failure.
run_job() {
  local folder=$scratch/job-$1 status=0 started=$SECONDS
  # Findings go to files, so that one in any child process is seen. LeakSanitizer can guess the bounds
  # of a loaded library's thread-local block wrongly, and then crashes; the second option stops that.
  export ASAN_OPTIONS=log_path=$folder/finding:intercept_tls_get_addr=0
  export UBSAN_OPTIONS=log_path=$folder/finding
  eval "exec timeout ${SPEC_TIMEOUT:-1200} ${job_commands[$1]}" >"$folder/tap" 2>&1 </dev/null &
  trap 'kill $!; exit' TERM
  wait $! || status=$?
  if ! grep -aq '^not ok ' "$folder/tap" && { ((status != 0)) || ! grep -aq '^1\.\.' "$folder/tap"; }; then
    echo "not ok - ${job_commands[$1]}ended with status $status, after: $(tail -n 1 "$folder/tap")" >>"$folder/tap"
  fi
  # LeakSanitizer writes this one line if a process is killed during its check at exit. Specs do kill processes.
  if grep -qsv 'Unable to get registers from thread' "$folder"/finding.*; then
    { echo "not ok - a sanitizer's finding in ${job_commands[$1]}"; cat "$folder"/finding.*; } >>"$folder/tap"
  fi
  grep -avE '^(ok |1\.\.|# ok |TAP version)' "$folder/tap" | sed "s/^not ok [0-9 ]*-/not ok, ${job_groups[$1]}:/" || true
  [[ -z ${SPEC_TIMES:-} ]] || echo "# $((SECONDS - started)) s: ${job_commands[$1]##*launch.lua}"
}

# run_jobs WORKERS: it fails if a test does, or if a group has none.
run_jobs() {
  local worker workers=() number group passed=0 failed=0
  local -A good bad
  for ((worker = 0; worker < $1; worker++)); do
    for number in "${!job_commands[@]}"; do
      if mkdir "$scratch/job-$number" 2>/dev/null; then # only one worker can
        run_job "$number"
      fi
    done &
    workers+=($!)
    servers+=($!) # so that an interrupt ends it too
  done
  wait "${workers[@]}"
  servers=("${servers[@]:0:${#servers[@]}-$1}")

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
