# shellcheck shell=sh disable=SC2154,SC2016
# The uncore as a second knob: what it saves, that the promise holds, and that it is given back.
# full: --cpus 2 --param uncore_mhz=800,2400 --param uncore_domains=1 --param static_mw=9000 --param uncore_mw=6000
# quick: --cpus 2 --param uncore_mhz=800,2400 --param static_mw=9000 --param uncore_mw=6000

uncores=$cpus/intel_uncore_frequency
die=$uncores/uncore00
ceilings() { cat "$uncores"/*/max_freq_khz | xargs; }
governor performance
before=$(ceilings)
found() { "$@" seeker doctor --json | jq -c '.uncores | map(.min_khz, .top_khz)'; }
same "doctor finds it, and without root too" "$(found) $(found as_nobody)" "[800000,2400000] [800000,2400000]"

# The boot with the older layout judges the saving, and the other one the faults.
if [ ! -d "$die" ]; then
	start --max-slowdown 5% --uncore --no-log --json
	# This loses nothing to the uncore, and has nothing to gain from its core's ceiling.
	side_by_side cpu "taskset -c 0 spin cpu 24"
	assert_bound cpu
	assert_saving cpu
	for kind in mem mix; do
		side_by_side $kind "taskset -c 0 spin $kind 10"
		assert_bound $kind
		assert_no_loss $kind
	done
	side_by_side phases "taskset -c 0 spin cpu,mem 20 --phase 5000"
	assert_bound cpu,mem
	stop

	spin cpu 1000 &
	task=$!
	seed=2026 whole=0 lowered=0
	for _ in $(seq 20); do
		seed=$(((seed * 1103515245 + 12345) % 2147483648))
		seekerd --max-slowdown 50 --uncore --no-log >/dev/null 2>&1 &
		usleep $((seed / 65536 % 1500 * 1000))
		kill -KILL $!
		wait $! 2>/dev/null
		[ "$(ceilings)" = "$before" ] || lowered=$((lowered + 1))
		seeker restore 2>/dev/null && [ "$(ceilings)" = "$before" ] && whole=$((whole + 1))
	done
	same "SIGKILLs at random moments that were restored" $whole 20
	within "those that had left it lowered" $lowered 3 20
	kill $task

	seeker profile --steps 2 --uncore 3 --runs 1 --name mem -o grid.csv -- spin mem --instructions 1e8 >/dev/null
	same "seeker profile sweeps it" "$(cut -d, -f9 grid.csv | xargs)" \
		"uncore_khz 800000 1600000 2400000 800000 1600000 2400000"
	within "the time at its slowest, over that at its top" "$(awk -F, 'NR == 5 { slow = $4 } END { print slow / $4 }' grid.csv)" 1.73 1.75
	same "and gives it back" "$(ceilings)" "$before"
else
	spin cpu 1000 &
	start --max-slowdown 30% --uncore
	# Polling would start short programs, for which the uncore is rightly kept fast.
	sleep 7
	within "compute-bound work lowers it" "$(seeker status --json | jq '.uncores[0].mean_khz')" 800000 2000000
	same "the I/O die is left alone" "$(cat "$uncores/uncore01/max_freq_khz")" 2400000
	kill -KILL "$daemon"
	wait "$daemon" 2>/dev/null
	within "the records of it in the log" "$(decodelog --format jsonl /var/log/seeker/log_0 | grep -c uncore_top_khz)" 3 20
	seeker restore
	same "it is restored after SIGKILL" "$(ceilings)" "$before"

	echo 1 >/sys/module/lab/parameters/refuse_uncore
	start --max-slowdown 30% --uncore --no-log
	sleep 3
	hears "leaves the uncore of package 0 alone for a minute"
	echo 0 >/sys/module/lab/parameters/refuse_uncore
	stop
	same "so it is after a refusal" "$(ceilings)" "$before"

	start --max-slowdown 0% --uncore --no-log
	echo 1700000 >"$die/max_freq_khz"
	hears "another program wrote $die/max_freq_khz"
	stop
	same "another program's ceiling stands" "$(cat "$die/max_freq_khz")" 1700000
fi
