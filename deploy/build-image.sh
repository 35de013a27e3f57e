#!/bin/bash
# build-image.sh ARCHIVE NAME:TAG PROGRAM [DIRECTORY]: an OCI archive that runs PROGRAM, made without
# a daemon or a base image. It holds the program, the libraries that it loads, and the few data files
# that they read. With DIRECTORY, it holds that directory's files instead, PROGRAM among them.
# With AS_CADVISOR=1, every command in the image has cAdvisor's defaults.
set -euo pipefail
archive=$1 name=$2 program=$3 root=${4:-}
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
umask 022

# Notices and package records travel with the files, for licences and for vulnerability scanners.
add_package_notes() {
    local file package
    command -v dpkg-query >/dev/null || return 0
    mkdir -p "$root/var/lib/dpkg/status.d"
    for file; do echo "$file" "${file#/usr}" "/usr$file"; done |
        { xargs dpkg-query -S 2>/dev/null || true; } | cut -d: -f1 | grep -v '^diversion' | sort -u |
        while read -r package; do
            dpkg-query -s "$package:$(dpkg --print-architecture)" >"$root/var/lib/dpkg/status.d/$package" 2>/dev/null ||
                dpkg-query -s "$package" >"$root/var/lib/dpkg/status.d/$package"
            add_files "/usr/share/doc/$package/copyright"
        done
}

add_files() {
    local file
    for file; do
        [ ! -e "$file" ] || cp -rL --parents "$file" "$root"
    done
}

fill_root() {
    local libraries
    mapfile -t libraries < <(ldd "$program" | grep -oP '/\S+(?= \(0x)')
    install -D "$program" "$root/usr/bin/${program##*/}"
    strip --strip-debug "$root/usr/bin/${program##*/}"
    install -D -m 644 "$(dirname "$0")/../LICENSE" "$root/usr/share/doc/cgmeter/LICENSE"
    add_files "${libraries[@]}" /etc/os-release /lib/terminfo /usr/lib/locale/C.utf8
    # libiberty is linked statically.
    add_package_notes "${libraries[@]}" /usr/include/libiberty/demangle.h
    # Not this machine's own bundle, which may hold authorities that only it should trust.
    mkdir -p "$root/etc/ssl/certs"
    cat /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
    echo 'root:x:0:0::/:/nonexistent' >"$root/etc/passwd"
    install -d -m 700 "$root/var/lib/cgmeter"
    program=/usr/bin/${program##*/}
}

command=()
if [ -z "$root" ]; then
    root=$tmp/root command=(--config.cmd run ${AS_CADVISOR:+--config.cmd=--port=8080})
    command+=(${AS_CADVISOR:+--config.env=CGMETER_AS_CADVISOR=1})
    # In a pod, no other directory is writable.
    command+=(--config.env TMPDIR=/var/lib/cgmeter)
    fill_root
fi

# The same files give the same digest.
epoch=${SOURCE_DATE_EPOCH:-0}
created=$(date -u -d "@$epoch" +%FT%TZ)
pack() {
    tar -C "$1" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$epoch" -cf "$2" .
}

image=$tmp/layout:$name
pack "$root" "$tmp/layer.tar"
umoci init --layout "$tmp/layout"
umoci new --image "$image"
umoci raw add-layer --image "$image" --history.created "$created" "$tmp/layer.tar"
umoci config --image "$image" --no-history --created "$created" --config.entrypoint "$program" \
    "${command[@]}" --config.env PATH=/usr/bin --config.env LANG=C.UTF-8
umoci gc --layout "$tmp/layout"
chmod -R go+rX "$tmp/layout"
mkdir -p "$(dirname "$archive")"
pack "$tmp/layout" "$archive"
