# shellcheck shell=sh disable=SC2154
# Part of memory's latency follows the clock too late for a short probe to see. The audit must find
# that, bring the slowdown back within the budget, and report what really happened.
# noisy
# full: --cpus 3 --timeout 160 --param memory_percent=15 --param memory_lag_us=15000
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

governor performance
start --max-slowdown 5% --no-log --json
side_by_side "taskset -c 0 spin mem 120" "taskset -c 1 spin mem 120" "sleep 60; cat /proc/lab_truth >truth.first"
stop
cp /tmp/last truth.whole

true_slowdown="($(slowdown mem) / 100 - 1)"
true_saving="(1 - $(energy_against_base mem))"
within "the saving of the whole run" "$true_saving" 0.15 1
within "the audit's pairs" "$(jq '.audit.pairs // 0' daemon.out)" 2 1e9
# assert_audit FIGURE TRUTH POINTS
assert_audit() {
	error="($(jq ".audit.$1.mean // 0" daemon.out) - $2)"
	same "the audit gives a $1 inside its interval" \
		"$(jq ".audit.$1 | .low != null and .low <= .mean and .mean <= .high" daemon.out)" true
	within "points between the audit's $1 and the truth" \
		"100 * ($error < 0 ? -$error : $error)" 0 "$3"
}
assert_audit slowdown "$true_slowdown" 1.5
assert_audit saving "$true_saving" 3

awk 'NR == FNR { first[$1] = $2; next } { printf "%s %.0f\n", $1, $2 - first[$1] }' truth.first truth.whole >/tmp/last
assert_bound "the second minute" mem
