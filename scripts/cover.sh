#!/usr/bin/env bash
# Prints the library's statement coverage, merged across "make test" and
# "make faults", and leaves the profile in coverage/all.out.
set -euo pipefail
cd "$(dirname "$0")/.."

library=$(go list ./... | grep -Ev '/(cmd|examples|scripts)/|/docs$|/internal/(acceptance|test[a-z]*)$' | paste -sd, -)
flags="-covermode=atomic -coverpkg=$library -coverprofile=$PWD/coverage"
rm -rf coverage
mkdir coverage
# Each package's own figure is of the whole library, and so only misleads.
quiet() { sed 's/[[:space:]]*coverage: .*//'; }
make --no-print-directory test PKGS=./... ARGS="$flags/test.part" | quiet
make --no-print-directory faults ARGS="$flags/faults.part" | quiet

# A block appears once for each test binary: add up its counts.
{
	echo "mode: atomic"
	awk 'FNR > 1 { count[$1 " " $2] += $3 } END { for (b in count) printf "%s %.0f\n", b, count[b] }' coverage/*.part | sort
} >coverage/all.out

awk 'NR > 1 {
	sub("/[^/]*$", "", $1)
	all[$1] += $2; all["total"] += $2
	if ($3 > 0) { hit[$1] += $2; hit["total"] += $2 }
} END { for (p in all) printf "%5.1f%% %s\n", 100 * hit[p] / all[p], p }' coverage/all.out | sort -k2
