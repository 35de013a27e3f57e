#!/bin/bash
# root.sh DEB: makes sure that $VM_CACHE has a Debian 12 of the essential packages and DEB's
# dependencies, and prints its path.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../vm/lib/cache.sh
. "$(dirname "$0")/../vm/lib/cache.sh"

depends=$(dpkg-deb --field "$1" Depends | sed 's/ ([^)]*)//g')

fill_root() {
    local sources
    apt_prepare "$1" "$(dpkg --print-architecture)"
    sources=("$1"/.apt/sources/*)
    apt-config dump | { grep -E '^Acquire::(Check-|https?::)' || true; } >"$1/.apt/options"
    # Its mounts end with the namespace, however it ends.
    unshare --mount mmdebstrap --quiet --variant=essential --include="$depends" \
        --aptopt="$1/.apt/options" bookworm "$1/root" "${sources[@]}"
    rm -r "$1/.apt"
}

name=debian-$(cksum <<<"$depends" | cut -d' ' -f1)
cached "$name" fill_root
echo "$VM_CACHE/$name/root"
