# shellcheck shell=bash
# Shared by the scripts in this directory.

# shellcheck disable=SC2034 # used by the scripts that source this file
server_packages=(redis-server etcd-server etcd-client postgresql pgbouncer php-cli php-laravel-framework php-redis)

die() {
	echo "$*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

have_image() { docker image inspect "$1" >/dev/null 2>&1; }

pull() { have_image "$1" || docker pull --quiet "$1" >/dev/null 2>&1; }

# Debian starts a service when it is installed, unless policy-rc.d forbids it.
apt_install() (
	command -v apt-get >/dev/null || return
	policy=/usr/sbin/policy-rc.d
	if [ ! -e $policy ]; then
		trap 'as_root rm -f $policy' EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $policy || return
	fi
	echo "installing $*" >&2
	as_root apt-get update -qq &&
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
)
