#!/bin/bash
# guest.sh DEB: the package's life under systemd, in a guest. test_service.py puts drop-ins into /out,
# and judges what this leaves there.
set -euo pipefail
if [ "${CGMETER_GUEST:-}" != 1 ]; then
    echo "${0##*/}: installs a package, so it runs only in a guest" >&2
    exit 2
fi
deb=$1 workloads=$PWD/build/tests/workloads
config=/etc/cgmeter/cgmeter.yaml drop_ins=/etc/systemd/system/cgmeter.service.d
trap 'cat /var/log/cgmeter >/out/log' EXIT

# await COMMAND...: the guest's own timeout is the limit.
await() {
    until "$@"; do
        systemctl -q is-active cgmeter
        sleep 0.5
    done
}

# has NAME PATTERN: scrapes into /out/NAME.
has() {
    busybox wget -qO "/out/$1" http://127.0.0.1:9746/metrics 2>/dev/null && grep -q "$2" "/out/$1"
}

install_package() {
    dpkg --force-depends -i "$deb" 2>>/var/log/cgmeter
}

main_pid() {
    systemctl show --value -p MainPID cgmeter
}

# start_writer NAME BYTES
start_writer() {
    mkdir "/sys/fs/cgroup/runc-$1.scope"
    "$workloads/enter" '' "/sys/fs/cgroup/runc-$1.scope" -- "$workloads/pwriter" /dev/shm/file "$2" 900 &
}

# /usr is the host's, and read-only. It has the dependencies, which this empty database does not know.
mkdir -p /run/usr/{upper,work} /var/lib/{dpkg/{info,updates},prometheus/node-exporter} "$drop_ins" /srv/metrics
mount -t overlay -o lowerdir=/usr,upperdir=/run/usr/upper,workdir=/run/usr/work overlay /usr
# A host that is a container image has one, which a Debian machine does not. Only the overlay changes.
rm -f /usr/sbin/policy-rc.d
# Every daemon-reload would run the host's generators and read its units.
for directory in system system-generators; do
    mkdir -p "/run/units/$directory"
    mount --bind "/run/units/$directory" "/usr/lib/systemd/$directory"
done
# The guest has had no boot to wait for, and has no journal.
printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' StandardOutput=append:/var/log/cgmeter >"$drop_ins/guest.conf"

install_package
systemctl is-enabled cgmeter >/out/enabled
await has first 'cgmeter_agent_source_up{.*source="sched"'
pid=$(main_pid)
cat "/proc/$pid/status" >/out/first-status
cat "/proc/$pid/mounts" >/out/mounts

printf '%s\n' 'interval: 1s' 'textfile: /var/lib/prometheus/node-exporter/cgmeter.prom' \
    'push: http://127.0.0.1:9/api/v1/write' >>"$config"
systemctl reload cgmeter
start_writer backup $((16 << 20))
start_writer web 1
await has reloaded 'cgmeter_lock_caller_wait_seconds_total{.*caller="[a-z]*_file_write_iter"'
setpriv --reuid=65534 --regid=65534 --clear-groups cgmeter why web --duration 2s >/out/why
await cp /var/lib/prometheus/node-exporter/cgmeter.prom /out/textfile
[ "$(main_pid)" = "$pid" ]
echo 1 | tee /sys/fs/cgroup/runc-*.scope/cgroup.kill >/dev/null
find /var/lib/cgmeter -name '*.seg' >/out/spool

# Or it would spend the emulator's time on loading the next agent's configuration. systemd wakes it.
kill -STOP "$pid"
cp /out/*.conf "$drop_ins"
echo 2 >/proc/sys/kernel/perf_event_paranoid
printf '%s\n' 'interval: 1s' 'textfile: /srv/metrics/cgmeter.prom' 'profile: {enabled: true, frequency: 5}' \
    'push: {url: "http://127.0.0.1:9", protocol: pyroscope}' >"$config"
install_package
await has upgraded 'cgmeter_agent_profile_samples_total{.*} [1-9]'
await test -e /srv/metrics/cgmeter.prom
await pgrep -u nobody -P "$(main_pid)" >/dev/null
await has upgraded 'cgmeter_agent_spool_samples{.*} [1-9]'
cat "/proc/$(main_pid)/status" >/out/upgraded-status

dpkg --purge cgmeter
{ pgrep -x cgmeter || true; } >/out/left
find /run/{usr/upper,units} /etc /var/lib /srv -name '*cgmeter*' ! -path "$drop_ins" >>/out/left
