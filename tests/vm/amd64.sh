#!/bin/bash
# Usage: amd64.sh [OPTION]... -- COMMAND [ARG]...
# Boots a Debian kernel, runs COMMAND as root in the repository and exits with its status: 124 on a
# timeout, 125 if the guest failed or its kernel logged a warning, oops, lockup, stall or hung task.
# The guest sees the repository and /usr read-only at their own paths, and has CGMETER_GUEST=1.
# It caches them, so do not rebuild a program while a guest runs it.
#   --kernel SERIES        6.1 (the default), 6.1-rt or 6.12; fetched into $VM_CACHE (default build/vm)
#   --cgroup v2|v1|hybrid  default v2; hybrid is v1 plus cgroup2 at /sys/fs/cgroup/unified
#   --cpus N               default 2
#   --model NAME           QEMU's -cpu; default Nehalem
#   --memory MIB           default 1024
#   --timeout SECONDS      default 300, boot included
#   --systemd              systemd is PID 1, and COMMAND its only service
#   --repeatable           COMMAND may start again if QEMU trips over the kernel's code patching
#   --append ARGS          more kernel arguments
#   --module NAME          load a kernel module (repeatable)
#   --share DIR            one more read-only directory, at its own path (repeatable)
#   --out DIR              writable at /out
#   --disk MIB[,OPTIONS]   an empty virtio disk (repeatable), with the serial number scratch0 and so on;
#                          OPTIONS are those of QEMU's -drive, such as throttling.bps-total=BYTES
#   --nic SPEC             QEMU's -nic, with model=virtio-net-pci; COMMAND sets eth0 up. Default: loopback only
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib/boot.sh
. "$(dirname "$0")/lib/boot.sh"

FLAGS='--systemd --repeatable'
cgroup=v2 cpus=2 memory=1024 systemd='' out='' nic=none model=Nehalem
modules=(virtio_pci virtio_console 9pnet_virtio 9p)
shares=(/usr /etc/alternatives "$REPO")
share_args=() disks=() disk_args=()

runner_option() {
    case $1 in
    --cgroup) cgroup=$2 ;;
    --memory) positive "$1" "$2" && memory=$2 ;;
    --model) model=$2 ;;
    --systemd) systemd=1 ;;
    --repeatable) repeatable=1 ;;
    --module) modules+=("$2") ;;
    --share)
        [ -d "$2" ] || die "--share: $2 is not a directory"
        shares+=("$(realpath -s "$2")")
        ;;
    --out) out=$2 ;;
    --disk) positive "$1" "${2%%,*}" && disks+=("$2") modules+=(virtio_blk) ;;
    --nic) nic=$2 modules+=(virtio_net) ;;
    *) die "unknown option $1; see --help" ;;
    esac
}

# add_share HOST_DIR GUEST_DIR ro|rw
add_share() {
    local tag=share${#share_args[@]} host=security_model=none,multidevs=remap guest=cache=mmap
    [ "$3" = rw ] || host+=,readonly=on guest=ro,cache=loose
    share_args+=(-virtfs "local,path=${1//,/,,},mount_tag=$tag,$host")
    echo "$tag $guest $2" >>"$root/vm/shares"
}

# add_disk MIB[,OPTIONS]
add_disk() {
    local size=${1%%,*} name=scratch$((${#disk_args[@]} / 4))
    truncate -s "${size}M" "$scratch/$name"
    disk_args+=(-drive "file=${scratch//,/,,}/$name,id=$name,if=none,format=raw,cache=unsafe${1#"$size"}"
        -device "virtio-blk-pci,drive=$name,serial=$name")
}

v1_controllers() {
    echo cpu,cpuacct perf_event pids freezer devices blkio
    if [ "$series" != 6.12 ]; then
        echo memory cpuset
    elif [ "$cgroup" != v2 ]; then
        echo "${0##*/}: Debian's $series kernel has no v1 memory or cpuset controller; leaving them out" >&2
    fi
}

cgroup_kernel_args() {
    case $cgroup in
    v2) echo cgroup_no_v1=all ;;
    hybrid) echo systemd.unified_cgroup_hierarchy=0 ;;
    v1) echo systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1 ;;
    esac
}

parse_options "$@"
[[ $cgroup =~ ^(v2|v1|hybrid)$ ]] || die "--cgroup is v2, v1 or hybrid, not '$cgroup'"
need qemu-system-x86_64 busybox cpio modprobe xz zstd
kernel=kernel-amd64-$series
cached "$kernel" fill_kernel amd64 "$series"

initramfs_start "$(command -v busybox)"
add_modules "$VM_CACHE/$kernel" "${modules[@]}"
setting cgroup "$cgroup"
setting v1_controllers "$(v1_controllers)"
setting workdir "$REPO"
# By env, or busybox's shell would prefer its own applets to the host's programs.
setting command "$(quote /usr/bin/env -- "${command[@]}")"
for file in /etc/{ld.so.cache,os-release,ssl/openssl.cnf}; do
    [ ! -e "$file" ] || cp --parents "$file" "$root"
done
if [ -n "$systemd" ]; then
    need /usr/lib/systemd/systemd
    install -D -m 644 -t "$root/etc/systemd/system" "$VM_DIR/guest/command.service"
    touch "$root/etc/machine-id"
fi
for dir in "${shares[@]}"; do add_share "$dir" "$dir" ro; done
for disk in "${disks[@]}"; do add_disk "$disk"; done
if [ -n "$out" ]; then
    mkdir -p "$out" || die "--out: cannot make $out"
    add_share "$out" /out rw
fi

boot "$VM_CACHE/$kernel" "console=ttyS0 no_timer_check $(cgroup_kernel_args)" \
    qemu-system-x86_64 -M q35,sata=off,smbus=off -accel tcg -cpu "$model" -m "$memory" -nic "$nic" \
    -device virtio-serial-pci,ioeventfd=off "${share_args[@]}" "${disk_args[@]}"
