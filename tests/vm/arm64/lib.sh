# shellcheck shell=dash
# What the scripts in the arm64 guest share. They only gather; test_arm64.py judges.
set -eu
CGROUPS=/sys/fs/cgroup

# section NAME: what is printed from here on belongs to NAME.
section() {
    echo "=== $1"
}

fetch() {
    wget -qO- "http://127.0.0.1:$(cat "$1.port")/$2" 2>/dev/null
}

# start NAME: run an agent with NAME.json.
start() {
    ./cgmeter run -c "$1.json" 2>"$1.log" &
    echo $! >"$1.pid"
    until fetch "$1" readyz >/dev/null; do
        kill -0 $! || { cat "$1.log" >&2; exit 1; }
        sleep 0.2
    done
}

# signal SIGNAL NAME...
signal() {
    local which=$1 name
    shift
    for name; do kill "-$which" "$(cat "$name.pid")"; done
}

stop() {
    signal TERM "$1"
    wait "$(cat "$1.pid")"
    section "$1.log"
    cat "$1.log"
}

collections() {
    fetch "$1" metrics | sed -n 's/^cgmeter_agent_collections_total.* //p'
}

# scrape NAME MOMENT: print a collection that began after this call.
scrape() {
    local wanted=$(($(collections "$1") + 2))
    while [ "$(collections "$1")" -lt $wanted ]; do sleep 0.5; done
    section "$1.$2"
    fetch "$1" metrics | grep -E '^(container_perf|cgmeter_agent)'
}

check() {
    section "$1.check"
    ./cgmeter check -c "$1.json"
}

# work CONTAINER CPU STEP...
work() {
    local container=$1 cpu=$2
    shift 2
    ./enter "$cpu" "$CGROUPS/runc-$container.scope" -- ./steps "$@" >/dev/null
}

mkdir $CGROUPS/runc-chosen.scope $CGROUPS/runc-plain.scope
