#!/bin/bash
# fetch.sh PACKAGE=VERSION: makes sure of that conda-forge package in $VM_CACHE, and prints its
# directory. Debian 12 has neither a current Go nor a Python with perf support.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../vm/lib/cache.sh
. "$(dirname "$0")/../vm/lib/cache.sh"

fill_conda() {
    micromamba create -y -q -r "$1/.mamba" -p "$1/env" -c conda-forge "$2"
    rm -r "$1/.mamba"
}

name=${1/=/-}
[ -d "$VM_CACHE/$name" ] || command -v micromamba >/dev/null ||
    die "these tests need micromamba, to fetch $1 from conda-forge; put it on the PATH"
cached "$name" fill_conda "$1"
echo "$VM_CACHE/$name/env"
