#!/bin/sh
# Runs Bootsmith with the Node that it came with, wherever it was unpacked.
command=$(readlink -f -- "$0")
home=${command%/*/*}/lib/bootsmith
exec "$home/node" "$home/dist/src/cli/main.js" "$@"
