# shellcheck shell=sh
# Waiting for processes, and ending them.

# A sleep that a trapped signal cuts short.
nap() {
  sleep "$1" >/dev/null 2>&1 &
  napper=$!
  wait "$napper" || { kill -KILL "$napper" && wait "$napper"; } 2>/dev/null
  napper=
}

# kill_tree PID...: also their descendants, and the orphans in any session that one of them leads.
# Each is stopped when found, so that it can neither fork nor orphan its children while the search goes on.
# The given ones die last, since whoever waits for them may then kill the caller.
kill_tree() {
  tree='' found=$*
  # shellcheck disable=SC2086
  while [ -n "$found" ]; do
    kill -STOP $found
    tree=" ${found% }$tree"
    found=$(cat /proc/[0-9]*/stat | awk -v tree="$tree " '
      { pid = $1; sub(/.*\) /, "") }
      !index(tree, " " pid " ") && (index(tree, " " $2 " ") || index(tree, " " $4 " ")) { printf "%s ", pid }')
  done 2>/dev/null
  # shellcheck disable=SC2086
  kill -KILL $tree 2>/dev/null
}
