#!/bin/bash
# Fails when a layer of collector/ includes a header of a layer that it may not use.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

declare -A may_include=(
    [base]=""
    [config]="base"
    [model]="base bpf"
    [discovery]="base config model io bpf"
    [source]="base config model bpf"
    [wait]="base config model source bpf"
    [history]="base config model wait"
    [query]="base config model wait"
    [profile]="base config model bpf"
    [encode]="base model"
    [io]="base config"
    [sink]="base config model encode io history"
    [core]="base config model discovery source wait profile encode io sink"
    [cli]="base config model discovery source wait history query profile encode io sink core"
)

status=0
for dir in collector/*/; do
    layer=$(basename "$dir")
    if [ ! -v "may_include[$layer]" ]; then
        echo "$dir: not a known layer; add it to $0" >&2
        status=1
        continue
    fi
    while IFS=: read -r file line text; do
        header=${text#*\"}
        if [[ " $layer ${may_include[$layer]} " != *" ${header%%/*} "* || $header == *..* ]]; then
            echo "$file:$line: $layer may not include ${header%%\"*}" >&2
            status=1
        fi
    done < <(grep -rnE '^\s*#\s*include\s*"' "$dir" || true)
done
exit $status
