#!/bin/bash
# unpack-servers.sh LIST DIR: put the programs of the Debian packages in LIST into DIR.
# Installing the packages would also start their services, listening on every address.
set -euo pipefail
mkdir -p "$2"
dir=$(realpath "$2")
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

download() {
    (cd "$tmp" && apt-get -qq -o APT::Sandbox::User=root download "$1")
}

mapfile -t packages < <(grep -vE '^(#|$)' "$1")
for package in "${packages[@]}"; do
    [ ! -e "$dir/.$package" ] || continue
    echo "Unpacking $package"
    download "$package" 2>/dev/null || { apt-get -qq update && download "$package"; }
    dpkg -x "$tmp/$package"_*.deb "$tmp/$package"
    for programs in "$tmp/$package"/usr/{bin,sbin}; do
        [ ! -d "$programs" ] || cp -a "$programs/." "$dir"
    done
    # Plugins and data files, for the servers that have some.
    mkdir -p "$dir/usr"
    for files in "$tmp/$package"/usr/{lib,share}; do
        [ ! -d "$files" ] || cp -a "$files" "$dir/usr"
    done
    touch "$dir/.$package"
done
