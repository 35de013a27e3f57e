#!/bin/sh
# Samples cycles while a program with known stacks runs.
set -e
: >log
./cgmeter profile --duration 10m --frequency 499 --output cpu.folded 2>>log &
until grep -q sampling log; do
    kill -0 $!
    sleep 0.1
done
./leaves split 1
kill $!
wait $!
echo '=== log'
cat log
echo '=== stacks'
cat cpu.folded

# A wait that has not ended: its registers are read from outside the task.
: >log
./cgmeter profile --off-cpu --duration 10m --output waits.folded 2>>log &
profiler=$!
until grep -q sampling log; do
    kill -0 $profiler
    sleep 0.1
done
./waiter -t 2 -u 3600000000 mutex sleep &
sleep 1
kill $profiler
wait $profiler
echo '=== waits'
cat waits.folded
