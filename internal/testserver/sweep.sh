#!/bin/sh
# Waits for the end of its input, then removes the directory DIR and every
# container and process that a test started in it.
# Usage: sweep.sh DIR
dir=${1:?}
cat >/dev/null

docker ps --all --filter label=lock.test.dir --format '{{.ID}} {{.Label "lock.test.dir"}}' 2>/dev/null |
	while read -r id path; do
		case $path in "$dir" | "$dir"/*) docker rm --force --volumes "$id" >/dev/null 2>&1 ;; esac
	done

# A paused PostgreSQL backend can't notice that its parent has died.
find /proc/[0-9]*/cwd -maxdepth 0 -lname "$dir/*" 2>/dev/null | cut -d/ -f3 |
	while read -r pid; do kill -KILL "$pid" 2>/dev/null; done

rm -rf "$dir"
