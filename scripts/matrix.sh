#!/usr/bin/env bash
# Runs each backend's tests against every supported server version. Needs Docker.
# Usage: scripts/matrix.sh [go test flags]; PKGS replaces the backend's package.
set -euo pipefail
cd "$(dirname "$0")/.."

etcd_version=v3.7.4
etcd_dir=$PWD/bin/etcd-$etcd_version

# In a module of its own, so that the server's dependencies stay out of ours.
build_etcd() (
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	go mod init etcd
	go get "go.etcd.io/etcd/server/v3@$etcd_version"
	go build -o "$etcd_dir/etcd" go.etcd.io/etcd/server/v3
)

scripts/image.sh bookworm
scripts/image.sh trixie
[ -x "$etcd_dir/etcd" ] || build_etcd

flags=("$@")
results=()
status=0

# run PACKAGE VERSION VARIABLE=VALUE...
run() {
	local packages version=$2 result=ok
	read -ra packages <<<"${PKGS:-$1}"
	shift 2
	echo "== $version"
	env "$@" scripts/with-servers.sh scripts/test.sh . "${packages[@]}" "${flags[@]}" || result=FAIL status=1
	results+=("$result"$'\t'"$version")
}

# debian PACKAGE SUITE PROGRAM VARIABLE=VALUE...
debian() {
	local image=lock-test:$2
	run "$1" "$(docker run --rm --network=none "$image" "$3" --version | sed -n '1{s/ sha=.*//;p}')" \
		LOCK_TEST_SERVERS=debian LOCK_TEST_IMAGE="$image" "${@:4}"
}

for suite in bookworm trixie; do
	debian ./redis $suite redis-server
	debian ./etcd $suite etcd
	debian ./postgres $suite postgres
done
debian ./redis trixie valkey-server LOCK_TEST_REDIS=valkey-server
run ./etcd "$("$etcd_dir/etcd" --version | sed -n 1p)" LOCK_TEST_SERVERS=local PATH="$etcd_dir:$PATH"

printf '%s\n' "" "${results[@]}"
exit $status
