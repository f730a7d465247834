#!/usr/bin/env bash
# Installs the committed library and lockctl from outside the checkout, once from a
# git URL and once from a module zip, and runs the main job with each.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
version=v0.0.1
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

git clone --quiet . "$work/origin"
git -C "$work/origin" tag --force "$version" >/dev/null
if grep -q '^replace' "$work/origin/go.mod"; then
	echo "go.mod has a replace, which go install refuses" >&2
	exit 1
fi

# A module zip leaves out the modules nested in it.
served=$work/proxy/$module/@v
mkdir -p "$served"
mapfile -t nested < <(git -C "$work/origin" ls-files '*/go.mod' | sed 's|/go.mod$||; s|^|:!|')
git -C "$work/origin" archive --format=zip --prefix="$module@$version/" -o "$served/$version.zip" HEAD -- . "${nested[@]}"
cp "$work/origin/go.mod" "$served/$version.mod"
echo "{\"Version\":\"$version\"}" >"$served/$version.info"
echo "$version" >"$served/list"

# Each way gets an empty module cache, so that this version never enters the real one.
dependencies=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOFLAGS=-trimpath GONOSUMDB=$module

check() (
	export GOMODCACHE=$work/$1/cache GOBIN=$work/$1/bin
	mkdir -p "$work/$1/app"
	cd "$work/$1/app"
	cp "$work/origin/examples/oneserver/main.go" .
	go mod init app 2>/dev/null
	go get "$module/redis@$version" "$module/schedule@$version" 2>&1 | sed '/^go: \(downloading\|added\)/d'
	go run . | tee report.txt
	test -s report.txt

	if go list -deps . | grep -E 'etcd|pgx|opentelemetry.io/otel/sdk|testcontainers'; then
		echo "a Redis-only program builds the packages above" >&2
		exit 1
	fi
	go install "$module/cmd/lockctl@$version" 2>&1 | sed '/^go: downloading/d'
	"$GOBIN/lockctl" --version | grep -F "$version"
)

echo "From a git URL:"
GOPROXY=$dependencies GOPRIVATE=$module GIT_CONFIG_COUNT=1 \
	GIT_CONFIG_KEY_0="url.file://$work/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$module" check git

echo "From a module zip:"
GOPROXY=file://$work/proxy,$dependencies check zip
