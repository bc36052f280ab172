#!/bin/sh
# try-tarballs.sh FOLDER: installs the root tarball and the one platform tarball in FOLDER into a new project, and runs
# trial.js there, on Node and on Bun. It is plain sh, since the workflow also runs it in Alpine.
set -eu
tarballs=$(cd "$1" && pwd)
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cp "$(dirname "$0")/trial.js" "$project/trial.mjs"
cd "$project"
echo '{}' >package.json
npm install --no-audit --no-fund --omit=optional "$tarballs"/*.tgz
node_modules/.bin/ipython-provisioner doctor
node trial.mjs
bun trial.mjs
