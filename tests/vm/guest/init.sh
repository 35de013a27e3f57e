#!/bin/busybox sh
# shellcheck shell=dash disable=SC2154 # the runner writes the variables to /vm/settings
# The guest's first process: mounts what a host would have, then hands over to run.sh.
set -eu
trap 'echo "guest: set-up failed"; busybox poweroff -f' EXIT
# shellcheck source=/dev/null
. /vm/settings

# mount_at DIR TYPE [OPTIONS [SOURCE]]
mount_at() {
    [ -d "$1" ] || mkdir -p "$1"
    mount -t "$2" -o "${3:-rw}" "${4:-$2}" "$1"
}

mount_cgroup_v1() {
    mount_at sys/fs/cgroup tmpfs mode=755
    for controllers in $v1_controllers; do
        mount_at "sys/fs/cgroup/$controllers" cgroup "$controllers"
    done
    mount_at sys/fs/cgroup/systemd cgroup none,name=systemd
    ln -s cpu,cpuacct sys/fs/cgroup/cpu
    ln -s cpu,cpuacct sys/fs/cgroup/cpuacct
}

mount_cgroups() {
    if [ "$cgroup" = v2 ]; then
        mount_at sys/fs/cgroup cgroup2
        # Until some controller is enabled, child cgroups lack perf_event and perf_event_open gives ENOENT.
        echo "+cpu +memory +pids" >sys/fs/cgroup/cgroup.subtree_control
        return
    fi
    mount_cgroup_v1
    [ "$cgroup" = v1 ] || mount_at sys/fs/cgroup/unified cgroup2
}

# Fills the working directory, which is or will be the root.
mount_system() {
    mount_at proc proc
    mount_at sys sysfs
    mount_at dev devtmpfs
    mount_at dev/pts devpts
    mount_at dev/shm tmpfs mode=1777
    mount_at tmp tmpfs mode=1777
    mount_at sys/kernel/tracing tracefs
    mount_at sys/fs/bpf bpf
    mount_cgroups
    ln -s /proc/self/fd dev/fd
    ln -s fd/0 dev/stdin
    ln -s fd/1 dev/stdout
    ln -s fd/2 dev/stderr
}

# A root made of the host's shares. It is a new tmpfs because runc's pivot_root fails on an initramfs.
switch_to_shares() {
    mount_at /new tmpfs mode=755
    cd /new
    mkdir -p root run var/log var/tmp var/lib
    chmod 1777 var/tmp
    ln -s ../run var/run
    for dir in bin sbin lib lib64; do ln -s "usr/$dir" "$dir"; done
    cp -a /etc /vm .
    mount_system
    while read -r tag options dir; do
        mount_at ".$dir" 9p "trans=virtio,version=9p2000.L,msize=512000,$options" "$tag"
    done </vm/shares
    [ ! -d etc/systemd ] || exec switch_root . /usr/lib/systemd/systemd --unit=command.service
    exec switch_root . /vm/run.sh
}

/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
hostname guest
ip link set lo up
[ ! -e /vm/shares ] || switch_to_shares
mount_system
exec /vm/run.sh
