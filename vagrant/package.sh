#!/bin/bash
# Builds this checkout on the host, and packs it with the server's dependencies as FOLDER/bootsmith.tar.gz.
#   package.sh FOLDER
set -euo pipefail
folder=$1
if ! command -v npm >/dev/null; then
  echo "Bootsmith is built on the host, which needs Node and npm" >&2
  exit 1
fi

npm pack --loglevel error --pack-destination "$folder" >/dev/null
tar -xzf "$folder"/bootsmith-*.tgz -C "$folder"
cp package-lock.json vagrant/site.yaml "$folder/package/"
cd "$folder/package"
# Native modules come prebuilt, so any host can fetch the server's.
npm ci --loglevel error --omit=dev --ignore-scripts --no-audit --no-fund --os=linux --cpu=x64 --libc=glibc
# The host's umask may have kept the files from the service's user.
chmod -R a+rX .
# Types and source maps are almost a third of the files, and the server reads none.
COPYFILE_DISABLE=1 tar -czf ../bootsmith.tar.gz --exclude '*.ts' --exclude '*.map' .
