# shellcheck shell=sh disable=SC2154
# Part of memory's latency follows the clock too late for a short probe to see. The audit must find
# that, bring the slowdown back within the budget, and report what really happened.
# full: --cpus 3 --param memory_percent=15 --param memory_lag_us=15000

governor performance
start --max-slowdown 5% --no-log --json
side_by_side whole "taskset -c 0 spin mem 120" "taskset -c 1 spin mem 120" "sleep 60; cat /proc/lab_truth >truth.first"
stop
assert_saving mem
within "the second minute's slowdown, in %" "$(figure slowdown mem --since truth.first)" 0 5.5

# assert_audit FIGURE POINTS
assert_audit() {
	same "the audit gives a $1 inside its interval" \
		"$(jq ".audit.$1 | .low != null and .low <= .mean and .mean <= .high" daemon.out)" true
	within "the audit's $1 less the truth, in points" "100 * $(jq ".audit.$1.mean" daemon.out) - $(figure "$1" mem)" "-$2" "$2"
}
assert_audit slowdown 1.5
assert_audit saving 3
