#!/bin/bash
# build-deb.sh DIRECTORY ARCHITECTURE PROGRAM [NATIVE_PROGRAM]: packs PROGRAM with debhelper, into
# DIRECTORY/cgmeter_$VERSION_ARCHITECTURE.deb. $MAINTAINER signs its changelog.
# dpkg knows only this machine's libraries, so a cross-built program takes its dependencies from
# NATIVE_PROGRAM, which must need the same ones.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
directory=$(realpath "$1") architecture=$2 program=$(realpath "$3") native=$(realpath "${4:-$3}")
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
umask 022
unset MAKEFLAGS MAKELEVEL MFLAGS

libraries() {
    readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(lib.*\)\]/\1/p' | sort
}

if ! diff <(libraries "$native") <(libraries "$program") >&2; then
    echo "${0##*/}: $program does not need the same libraries as $native" >&2
    exit 1
fi

# The same commit gives the same package.
: "${SOURCE_DATE_EPOCH:=$(git -C "$here" log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH
mkdir "$tmp/source"
cp -r "$here/debian" "$tmp/source"
cd "$tmp/source"
{ printf 'Maintainer: %s\n' "$MAINTAINER" && cat "$here/debian/control"; } >debian/control
cat >debian/changelog <<TEXT
cgmeter ($VERSION) unstable; urgency=medium

  * Version $VERSION.

 -- $MAINTAINER  $(date -u -R -d "@$SOURCE_DATE_EPOCH")
TEXT

if ! INSTALLER=$here/install.sh PROGRAM=$program NATIVE_PROGRAM=$native \
    dpkg-buildpackage --build=binary --no-sign --no-check-builddeps --host-arch "$architecture" >"$tmp/log" 2>&1; then
    cat "$tmp/log" >&2
    exit 1
fi
mv "$tmp"/*.deb "$directory"
