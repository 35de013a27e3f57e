#!/bin/bash
# install-packages.sh LIST...: install the Debian packages named in the lists that are missing.
set -euo pipefail
mapfile -t wanted < <(grep -hvE '^(#|$)' "$@")

if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system; assuming that the equivalents of these are there: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    status=$(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) || true
    [[ $status == ?i* ]] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(id -u)" != 0 ]; then
    echo "Packages are missing. Run this again with sudo, or: sudo apt-get install ${missing[*]}" >&2
    exit 1
fi
echo "Installing ${missing[*]}"
apt=(apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
"${apt[@]}" update
DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
