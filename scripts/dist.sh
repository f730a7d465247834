#!/usr/bin/env bash
# Builds the lockctl archives and their checksums into dist/.
# Usage: scripts/dist.sh [VERSION]
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:-$(git describe --tags --always --dirty)}
targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist
mkdir dist

for target in $targets; do
	os=${target%/*} arch=${target#*/}
	name=lockctl_${version#v}_${os}_$arch
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/" ./cmd/lockctl
	cp LICENSE docs/lockctl.md docs/crontab.md "$stage/$name"
	if [ "$os" = windows ]; then
		zip -qj "dist/$name.zip" "$stage/$name"/*
	else
		tar -czf "dist/$name.tar.gz" -C "$stage/$name" lockctl LICENSE lockctl.md crontab.md
	fi
done

cd dist
shasum -a 256 lockctl_* >checksums.txt
cat checksums.txt
