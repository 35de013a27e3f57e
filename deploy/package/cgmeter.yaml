## The agent reloads this file when it changes. `cgmeter check -c FILE` validates it, and says what
## works on this node. Every key is optional; configuration.md in the documentation lists them all.

## Defaults. Take the # away to change one.

## Time between collections.
#interval: 10s

## Where /metrics is served: HOST:PORT, :PORT for every address, or off.
## `cgmeter why`, `top` and `plugin` look here too; after a change, give them -c or --listen.
#listen: 127.0.0.1:9746

## CPU time, throttling, memory and pressure, from cgroup files.
#usage: {enabled: true}

## perf events for every container; `cgmeter events` lists them. A group is scheduled as one.
#counters:
#  groups:
#    - [cycles, instructions]
#    - [page-faults, context-switches, cpu-migrations]

## The kinds of wait, and who caused them. A source that costs more than its
## share of the CPUs samples the units with the most events.
#locks: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#sched: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#io: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#memory: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#file_lock: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#mutex: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#interrupt: {enabled: true, map_entries: 10240, cpu_budget: 2%}
#blocked: {enabled: true, map_entries: 10240, cpu_budget: 2%}

## CPU stacks for a push with protocol pyroscope. The service needs more capabilities for them.
#profile: {enabled: false, frequency: 19, off_cpu: false}

## Where pushes wait while a destination is down.
#spool: {dir: /var/lib/cgmeter, max_size: 256MiB, max_age: 365d}

## Examples. None of these is set by default.

## The node label, in place of the host name, and more labels for every series.
#node: worker-3
#labels: {cluster: prod}

## Containers, virtual machines and services are always measured. These globs add and remove cgroups.
#cgroups: {include: ["/batch/*"], exclude: ["/user.slice"]}

## Metrics to leave out.
#metrics: {drop: ["*_bucket"]}

## Destinations, by Prometheus Remote-Write or OTLP.
#push:
#  - url: https://metrics.example/api/v1/write
#    headers: {X-Scope-OrgID: team-a}
#  - url: https://collector.example:4318/v1/metrics
#    protocol: otlp

## A file for node_exporter's textfile collector.
#textfile: /var/lib/prometheus/node-exporter/cgmeter.prom
