# shellcheck shell=sh disable=SC2034,SC2154
# One attempt at a step. Its processes share what they know through files in $job.

# fail REASON [EXIT]: only the first reason counts, since one broken stage of a pipeline breaks the others.
fail() {
  if [ ! -e "$job/reason" ]; then
    printf '%s\n' "$1" >"$job/reason"
    printf '%s\n' "$1" >&2
  fi
  exit "${2:-1}"
}

run_step() {
  case $step in
    inventory) collect_inventory >"$job/report" || : ;;
    script) run_script ;;
    writeImage) write_image ;;
    wipe) wipe_disks ;;
    install) install_system ;;
    *) fail "this agent has no step \"$step\": restart it" ;;
  esac
}

# Runs the step to its end, however long the daemon is away, then wakes the agent.
supervise() {
  full=''
  spool <"$job/output" &
  spooler=$!
  run_step >"$job/output" 2>&1 &
  leader=$!
  echo "$leader" >"$job/leader"
  wait "$leader"
  code=$?
  # What a script left behind may hold the pipe open, even from a session of its own.
  {
    sleep 1
    kill -KILL "-$leader"
    sleep 3
    kill_tree "$spooler"
  } &
  timer=$!
  wait "$spooler"
  kill -KILL "$timer"
  kill -KILL "-$leader"
  # A trial write tells whether the step has filled the file system. The reserve then makes room for the result.
  echo 2>/dev/null >"$job/room" || full="${work%/*} is full"
  rm -f "$job/reserve"
  [ -z "$full" ] || [ -s "$job/reason" ] || echo "$full" >"$job/reason"
  echo "$code" >"$job/exit"
  kill -USR1 $$
}

send_inventory() {
  tell inventory "$job/report" "$job/answer" || return
  case $status in 2??) return ;; esac
  answer=$(head -c 1000 "$job/answer" | tr '\n' ' ')
  echo "the daemon refused the inventory with HTTP $status${answer:+: }${answer% }" >"$job/reason"
  cp "$job/reason" "$job/chunk"
  chunk=$(stat -c %s "$job/chunk") code=1
  send_chunk
}

send_result() {
  read -r code <"$job/exit"
  if [ "$step:$code" = inventory:0 ]; then
    send_inventory || return
  elif [ "$step:$code" = install:0 ]; then
    # It is the installed system that ends this step.
    tell written /dev/null "$job/answer" || return
  elif [ "$code" = 0 ]; then
    tell 'done' /dev/null "$job/answer" || return
  fi
  if [ "$code" = 0 ]; then
    say "$step: done"
  else
    : >>"$job/reason"
    tell "fail?exit=$code" "$job/reason" "$job/answer" && say "$step: failed with exit code $code"
  fi
}

end_attempt() {
  if [ -n "$supervisor" ]; then
    # shellcheck disable=SC2046
    [ -s "$job/exit" ] || kill_tree "$supervisor" $(cat "$job/leader")
    wait "$supervisor"
  fi 2>/dev/null
  supervisor=''
  [ -z "$scratch" ] || remove_scratch
  scratch=''
  rm -rf "$job"
}

run_attempt() {
  say "$step: started"
  mkdir "$job" && mkfifo "$job/output" || exit
  # Space that is freed when the step ends, so that its result can be written even if it fills the file system.
  head -c 262144 /dev/zero >"$job/reserve"
  if [ "$step" = script ]; then scratch=$(mktemp -d "${TMPDIR:-/tmp}/bootsmith-script.XXXXXX") || exit; fi
  supervise >/dev/null 2>&1 &
  supervisor=$!
  { ship_log && send_result; } || say "$step: ended by the daemon"
  end_attempt
}
