# shellcheck shell=dash source-path=SCRIPTDIR
# One CPU, on which the emulated PMU is exact.
. ./lib.sh

# hog COUNT: pin that many of the seven counters.
hog() {
    ./pmu_hog "$1" >hog.out &
    echo $! >hog.pid
    until grep -q ready hog.out; do sleep 0.1; done
}

unhog() {
    signal TERM hog
    wait "$(cat hog.pid)" 2>/dev/null || true
    rm hog.out
}

section events
./cgmeter events

# measure NAME LOOP
measure() {
    start "$1"
    work chosen 0 "loop=$2"
    [ "$1" != rule ] || work plain 0 "loop=$2"
    scrape "$1" end
    stop "$1"
}

for name in exact_shared exact_cgroup rule; do measure $name "$LOOP"; done
for name in multiplexed_shared multiplexed_cgroup oversized; do measure $name "$LONG_LOOP"; done
check oversized

hog 5
check crowded
measure crowded "$LONG_LOOP"
unhog

for name in starved_shared starved_cgroup; do
    hog 7
    check $name
    start $name
    work chosen 0 "loop=$LOOP"
    scrape $name during
    unhog
    scrape $name free
    work chosen 0 "loop=$LOOP"
    scrape $name end
    stop $name
done
