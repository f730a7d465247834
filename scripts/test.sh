#!/usr/bin/env bash
# Runs go test with the race detector in one module. A skipped test fails it.
# Usage: scripts/test.sh MODULE_DIR [go test arguments]
set -euo pipefail
cd "$(dirname "$0")/.."

module=$1
shift
verbose=false
for arg; do
	case $arg in -v | -bench | -bench=*) verbose=true ;; esac
done
# Most tests spend their time waiting, so more run at once than there are cores.
go test -C "$module" -json -race -count=1 -parallel=6 "$@" | go run ./scripts/testreport -v=$verbose
