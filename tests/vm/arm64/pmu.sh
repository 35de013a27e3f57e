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

# measure NAME LOOP
measure() {
    start "$1"
    work chosen 0 "loop=$2"
    [ "$1" != rule ] || work plain 0 "loop=$2"
    scrape "$1" end
    stop "$1"
}

# starve NAME
starve() {
    hog 7
    check "$1"
    start "$1"
    work chosen 0 "loop=$LOOP"
    scrape "$1" during
    unhog
    scrape "$1" free
    work chosen 0 "loop=$LOOP"
    scrape "$1" end
    stop "$1"
}

for engine in $ENGINES; do
    measure "exact_$engine" "$LOOP"
    measure "multiplexed_$engine" "$LONG_LOOP"
    starve "starved_$engine"
done
[ -e rule.json ] || exit 0

section events
./cgmeter events

measure rule "$LOOP"
measure oversized "$LONG_LOOP"
check oversized

hog 5
check crowded
measure crowded "$LONG_LOOP"
unhog
