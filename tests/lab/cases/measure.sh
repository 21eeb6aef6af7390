# shellcheck shell=sh disable=SC2154
# `seeker doctor --measure` agrees with the truth on each preset, and so does the model made from its file.
# full: --cpus 2 --param lag_us=3000
# long: --cpus 4 --preset skylake
# long: --cpus 4 --preset sapphire-rapids
# long: --cpus 4 --preset epyc-rome
# long: --cpus 3 --preset hybrid-laptop
# long: --cpus 3 --preset raspberry-pi
# host: cp "$SEEKER_BIN/../debug/examples/halted_load" synth_bench

[ "$(param driver)" = setpolicy ] || governor performance
before=$(settings)
hostname node-of-anna
seeker doctor --measure -o machine.json >doctor.txt
same "the exit status, and the verdict" "$? $(jq .keeps_promise machine.json)" "0 true"
sed -n '/^Known work/,$p' doctor.txt
same "the machine is restored" "$(settings)" "$before"
same "its file names no host or user" "$(grep -c -e anna -e root machine.json)" 0
[ "$(param lag_us)" != 3000 ] || within "the lag, in ms" "1000 * $(jq .calibration.lag_seconds machine.json)" 2 4

run=0
for classes in cpu cpu mem mem cpu,mem cpu,mem; do
	case=".cases[$run]" run=$((run + 1))
	what=$(jq -r "$case"' | "\(.work), pinned: \(.pinned)"' machine.json)
	within "$what: the true slowdown, in %" "$(figure slowdown $classes)" -25 "$(jq "100 * $case.limit" machine.json)"
	within "$what: its slowdown less that" "100 * $(jq "$case.slowdown.mean" machine.json) - $(figure slowdown $classes)" -1 1
	[ "$(param rapl)" = N ] ||
		within "$what: its saving less the truth" "100 * $(jq "$case.saving.mean" machine.json) - $(figure saving $classes)" -2 2
done

seeker model machine.json -o machine.toml
seekerd --simulate machine.toml --max-slowdown 5% --duration 60s --no-log --json >model.json
same "the model runs" $? 0
# With no meter, the model's power is a guess.
[ "$(param rapl)" != N ] || return 0
set --
for cpu in $(seq $(($(nproc) - 1))); do set -- "$@" "taskset -c $cpu spin mem 60"; done
governed steady "$@"
within "the model's saving less the truth, in points" "100 * $(jq .saving model.json) - $(figure saving mem)" -3 3
