# shellcheck shell=dash source-path=SCRIPTDIR
# Three possible CPUs, of which one is online at first. Both engines watch the same work.
. ./lib.sh

set_online() {
    echo "$1" >/sys/devices/system/cpu/cpu1/online
}

both() {
    scrape hotplug_shared "$1"
    scrape hotplug_cgroup "$1"
}

work_on() {
    work chosen "$1" "touch=$PAGES" "loop=$LOOP"
}

check hotplug_shared
start hotplug_shared
start hotplug_cgroup
work_on 0
both start

set_online 1
both came
work_on 1
set_online 0
both went

set_online 1
both returned
# The agents see nothing of this but its traces: the list of CPUs is the same before and after.
signal STOP hotplug_shared hotplug_cgroup
work_on 1
set_online 0
set_online 1
signal CONT hotplug_shared hotplug_cgroup
both blinked
work_on 1
both end

stop hotplug_shared
stop hotplug_cgroup
