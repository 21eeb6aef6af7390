# shellcheck shell=sh
# The promise on models of real machines, and on clocks that follow late: no work is over 5.5 % slower
# or uses over 1 % more energy.
# quick: --cpus 3 --preset skylake
# full: --cpus 3 --preset sapphire-rapids
# full: --cpus 3 --preset epyc-rome
# full: --cpus 3 --preset hybrid-laptop
# full: --cpus 3 --preset raspberry-pi
# full: --cpus 2 --param lag_us=10000
# full: --cpus 2 --param lag_us=30000

[ "$(param driver)" = setpolicy ] || governor performance
before=$(settings)
start --max-slowdown 5% --no-log --json

# alone CLASS SECONDS
alone() {
	side_by_side "$1" "taskset -c 0 spin $1 $2"
	within "$1 runs, for this share of its time" "$(last "class.$1.run_ns") / $2e9" 0.98 1.001
	assert_bound "$1"
	assert_no_loss "$1"
}

# The first job also pays for what the daemon has to learn about the machine.
alone mem 24
assert_saving mem
alone mix 12
alone dep 10

# These share a power limit, a voltage or a clock, where the machine has one.
side_by_side pair "taskset -c 0 spin cpu 10" "taskset -c $(($(nproc) - 1)) spin mem 10"
assert_bound cpu
assert_bound mem
assert_no_loss cpu,mem
stop
same "governors and limits afterwards" "$(settings)" "$before"
