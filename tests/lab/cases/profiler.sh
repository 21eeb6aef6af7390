# shellcheck shell=sh disable=SC2154
# A profiler shares the counters with a budget, and then takes them all.
# full: --param counters=4
governor performance
before=$(settings)
taskset -c 1 spin mem 300 &
start --max-slowdown 15
runs_at 1 1100000 "the task is slowed"

share_counted() { count -c 1 instructions,cycles,ref-cycles sleep 1 | awk '{ ns[$1] = $2 } END { print ns["running_ns"] / ns["enabled_ns"] }'; }
within "a profiler shares the counters" "$(share_counted)" 0.45 0.55
count -x -c 1 instructions,cycles,ref-cycles sleep 20 >/dev/null &
sleep 0.5 && truth --reset
hears "the counters of CPU 1 give nothing"
sleep 2 && snapshot
same "a CPU whose counters are taken stays at the top" "$(last cpu1.busy_ns.2200000)" "$(last cpu1.busy_ns)"
wait $!
runs_at 1 1100000 "and is slowed again afterwards"
seeker pause
same "a pause restores the clocks" "$(settings)" "$before"
same "and frees the counters" "$(share_counted)" 1
seeker resume
runs_at 1 1100000 "governing goes on"
stop
same "settings" "$(settings)" "$before"
