#!/bin/busybox sh
# shellcheck shell=dash disable=SC2154 # the runner writes the variables to /vm/settings
# Runs the command in the guest, sends its output and status to the host, and powers off.
set -u
# shellcheck source=/dev/null
. /vm/settings
export CGMETER_GUEST=1 HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin PYTHONDONTWRITEBYTECODE=1

# Prints the device of a named port. Names arrive some time after the driver has loaded.
port() {
    local file
    until file=$(grep -slx "$1" /sys/class/virtio-ports/*/name); do sleep 0.05; done
    file=${file%/name}
    echo "/dev/${file##*/}"
}

# A port can be open only once, so the command gets pipes, which /dev/stdout can open again.
mkfifo -m 666 /vm/stdout /vm/stderr
cat /vm/stdout >"$(port stdout)" &
stdout_relay=$!
cat /vm/stderr >"$(port stderr)" &
stderr_relay=$!

(cd "$workdir" && eval "exec $command") </dev/null >/vm/stdout 2>/vm/stderr
status=$?

# What the command left running would hold the pipes open.
for process in /proc/[0-9]*; do
    case ${process#/proc/} in
    1 | "$$" | "$stdout_relay" | "$stderr_relay") ;;
    *) [ ! -e "$process/exe" ] || kill -KILL "${process#/proc/}" 2>/dev/null ;;
    esac
done
wait "$stdout_relay" "$stderr_relay"
echo "$status" >"$(port status)"
busybox poweroff -f
