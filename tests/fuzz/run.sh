#!/bin/bash
# run.sh BUILD SECONDS|fixed TARGET...: runs fuzzers, from the top of the source tree.
# A timed run goes on from the corpus of the last. A fixed one starts from the seeds alone, with a
# set random seed and number of inputs.
set -euo pipefail

# Absolute, since the targets change their directory.
build=$(realpath "$1") length=$2
shift 2

# Some seconds' worth each.
declare -A fixed_runs=([config]=5000 [event]=3000 [history]=3000 [runtime_file]=3000 [spool]=5000
	[go_table]=3000 [mini_debug]=3000 [perf_map]=2000)

# Each line of seeds/TARGET.txt is one input, with the escapes of printf's %b.
write_seeds() {
	local target=$1 directory=$2 line count=0

	while IFS= read -r line; do
		count=$((count + 1))
		printf %b "$line" >"$directory/seed-$count"
	done <"tests/fuzz/seeds/$target.txt"
	case $target in
	go_table) /usr/bin/python3 -B tests/fuzz/go_seeds.py "$directory" ;;
	mini_debug)
		echo 'static int a(void) { return 1; } int b(void) { return a(); }' |
			gcc -xc -c -o "$directory/object" -
		# Not the object: packed, it would take its place in the corpus, where no change survives.
		echo text | xz >"$directory/packed"
		;;
	pod) cp tests/data/kubernetes/*pod.json "$directory" ;;
	runtime_file) cp tests/data/kubernetes/*bundle.json "$directory" ;;
	config) awk '/^```$/ { on = 0 } on; /^```yaml/ { on = !seen++ }' docs/configuration.md \
		>"$directory/example" ;;
	esac
}

status=0
for target; do
	corpus=$build/corpus/$target log=$build/$target.log
	if [[ $length == fixed ]]; then
		corpus=$build/fixed/$target
		rm -rf "$corpus"
	fi
	mkdir -p "$corpus"
	write_seeds "$target" "$corpus"
	options=(-max_total_time="$length" "$corpus")
	if [[ $length == fixed ]]; then
		# By name: the order of a directory's entries differs between machines.
		seeds=$(printf '%s\n' "$corpus"/* | LC_ALL=C sort | paste -sd,)
		options=(-seed=1 -runs="${fixed_runs[$target]:-30000}" -use_cmp=0 -seed_inputs="$seeds")
	fi
	if "$build/fuzz_$target" "${options[@]}" -max_len=8192 -reload=0 -timeout=60 \
		-artifact_prefix="$build/$target-" 2>"$log"; then
		printf '%-13s %s\n' "$target" "$(grep -a DONE "$log")"
	else
		grep -av '^#[0-9]' "$log" | tail -n 60 >&2
		echo "$target failed; to repeat it, run $build/fuzz_$target on the file named above" >&2
		status=1
	fi
done
exit $status
