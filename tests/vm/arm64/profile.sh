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
