#!/bin/bash
# Makes sure of a perf with --bpf-counters and `lock contention -b` in $VM_CACHE, and prints its path.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../vm/lib/cache.sh
. "$(dirname "$0")/../vm/lib/cache.sh"

fill_perf() {
    local tree=$1/linux-source-6.1
    fill_packages "$1" "$(dpkg --print-architecture)" linux-source-6.1
    tar -C "$1" -xf "$1/usr/src/linux-source-6.1.tar.xz"
    # The types that perf dumps from a newer kernel have anonymous members.
    make -s -C "$tree/tools/perf" -j"$(nproc)" BUILD_BPF_SKEL=1 WERROR=0 perf \
        CLANG='clang -fms-extensions -Wno-microsoft-anon-tag' \
        NO_{LIBPYTHON,LIBPERL,JVMTI,JEVENTS,SLANG,GTK2,LIBBFD,LIBUNWIND}=1
    mv "$tree/tools/perf/perf" "$1/perf"
    rm -r "$tree" "${1:?}/usr"
}

cached perf-bpf fill_perf
echo "$VM_CACHE/perf-bpf/perf"
