#!/usr/bin/env bash
# Runs a command in every Go module of the tree, and fails if any run did.
# Usage: scripts/each-module.sh COMMAND...
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
for mod in $(find . \( -name .git -o -name bin \) -prune -o -name go.mod -print | sort); do
	dir=$(dirname "$mod")
	echo "$dir: ${*##*/bin/}"
	(cd "$dir" && "$@") || status=1
done
exit $status
