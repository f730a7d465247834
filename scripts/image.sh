#!/usr/bin/env bash
# Builds lock-test:SUITE, an image of Debian's servers, unless it exists.
# Usage: scripts/image.sh [bookworm|trixie]
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

suite=${1:-bookworm}
image=lock-test:$suite
have_image "$image" && exit

packages=("${server_packages[@]}")
[ "$suite" = bookworm ] || packages+=(valkey-server)
# Debian keeps PostgreSQL's programs off the PATH.
link_postgres='ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/'

echo "building $image (once)" >&2
if pull "debian:$suite-slim"; then
	docker build --quiet --tag "$image" - <<-DOCKERFILE
		FROM debian:$suite-slim
		RUN apt-get update && apt-get install -y --no-install-recommends ${packages[*]} && $link_postgres
	DOCKERFILE
	exit
fi

command -v mmdebstrap >/dev/null || apt_install mmdebstrap debian-archive-keyring ||
	die "with no registry the image is built by mmdebstrap: install it, or set LOCK_TEST_SERVERS=local"

# A file rather than a pipe, so that a failed build can't leave half an image.
work=$(mktemp -d)
trap 'as_root rm -rf "$work"' EXIT
as_root mmdebstrap --variant=essential --include="${packages[*]}" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--customize-hook="chroot \"\$1\" sh -c '$link_postgres'" \
	"$suite" "$work/root.tar" </dev/null
docker import --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' "$work/root.tar" "$image"
