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
go test -C "$module" -json -race -count=1 "$@" | go run ./scripts/testreport -v=$verbose
