#!/usr/bin/env bash
# Gets what internal/testserver needs, runs a command, and removes whatever the
# command left running. LOCK_TEST_SERVERS=official|debian|local forces a source.
# Usage: scripts/with-servers.sh COMMAND...
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/lib.sh
. "$scripts/lib.sh"

# Containers share the host's network and files, which needs a Linux host.
have_docker() { [ "$(uname)" = Linux ] && docker info >/dev/null 2>&1; }

# The same images as in internal/testserver.
pull_official() { pull redis:8 && pull postgres:17; }

installed() {
	case $1 in
	etcd-server) command -v etcd ;;
	etcd-client) command -v etcdctl ;;
	postgresql) command -v postgres || compgen -G '/usr/lib/postgresql/*/bin/postgres' ;;
	pgbouncer) PATH=$PATH:/usr/sbin command -v pgbouncer ;;
	php-cli) command -v php ;;
	php-laravel-framework) test -f /usr/share/php/Illuminate/autoload.php ;;
	php-redis) php --ri redis ;;
	*) command -v "$1" ;;
	esac >/dev/null 2>&1
}

install_local() {
	local package missing=()
	for package in "${server_packages[@]}"; do
		installed "$package" || missing+=("$package")
	done
	[ ${#missing[@]} = 0 ] || apt_install "${missing[@]}" ||
		die "the tests need Docker on Linux, or these (by their Debian names): ${missing[*]}"
}

if [ -z "${LOCK_TEST_SERVERS:-}" ]; then
	if ! have_docker; then
		LOCK_TEST_SERVERS=local
	elif pull_official; then
		LOCK_TEST_SERVERS=official
	else
		LOCK_TEST_SERVERS=debian
	fi
fi
export LOCK_TEST_SERVERS

case $LOCK_TEST_SERVERS in
official | debian)
	have_docker || die "LOCK_TEST_SERVERS=$LOCK_TEST_SERVERS needs a reachable Docker, on Linux"
	[ -n "${LOCK_TEST_IMAGE:-}" ] || "$scripts/image.sh"
	if [ "$LOCK_TEST_SERVERS" = official ]; then
		pull_official || die "can't pull the official images; LOCK_TEST_SERVERS=debian needs no registry"
		echo "servers: official (containers: official Redis and PostgreSQL, the rest from Debian's packages)" >&2
	else
		echo "servers: debian (containers of ${LOCK_TEST_IMAGE:-lock-test:bookworm}, built from Debian's packages)" >&2
	fi
	;;
local)
	install_local
	echo "servers: local (processes on this machine)" >&2
	;;
*) die "LOCK_TEST_SERVERS is '$LOCK_TEST_SERVERS'; want official, debian or local" ;;
esac

LOCK_TEST_DIR=$(mktemp -d)
export LOCK_TEST_DIR
trap '"$scripts/../internal/testserver/sweep.sh" "$LOCK_TEST_DIR" </dev/null' EXIT
chmod 711 "$LOCK_TEST_DIR" # PostgreSQL may run as another user
"$@"
