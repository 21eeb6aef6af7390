# shellcheck shell=sh
# The promise on models of real machines, and on clocks that follow late: no work is over 5.5 % slower
# or uses over 1 % more energy, and memory-bound work gets 70 % of its best saving.
# noisy
# full: --cpus 3 --preset skylake
# full: --cpus 3 --preset sapphire-rapids
# full: --cpus 3 --preset epyc-rome
# full: --cpus 3 --preset hybrid-laptop
# full: --cpus 3 --preset raspberry-pi
# full: --cpus 2 --param lag_us=3000
# full: --cpus 2 --param lag_us=10000
# full: --cpus 2 --param lag_us=30000
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

[ "$(param driver)" = setpolicy ] || governor performance
before=$(settings)
start --max-slowdown 5% --no-log --json

# alone CLASS SECONDS
alone() {
	side_by_side "taskset -c 0 spin $1 $2"
	cp /tmp/last "truth.$1"
	within "$1 runs, for this share of its time" "$(last "class.$1.run_ns") / $2e9" 0.9 1.05
	assert_bound alone "$1"
	within "$1: energy against the base" "$(energy_against_base "$1")" 0 1.01
}

# The first job also pays for what the daemon has to learn about the machine.
alone mem 24
within "mem's share of its best saving" "$(share_of_best mem)" 0.7 1.1
alone mix 12
alone dep 10

# These share a power limit, a voltage or a clock, where the machine has one.
side_by_side "taskset -c 0 spin cpu 10" "taskset -c $(($(nproc) - 1)) spin mem 10"
cp /tmp/last truth.pair
assert_bound "side by side" cpu
assert_bound "side by side" mem
within "side by side: energy against the base" "$(energy_against_base cpu,mem)" 0 1.01
stop
same "governors and limits afterwards" "$(settings)" "$before"
