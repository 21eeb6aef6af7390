# shellcheck shell=sh disable=SC2154
# A profiler shares the counters with a budget, and then takes them all.
# quick: --param counters=4 --timeout 100
governor performance
before=$(settings)
taskset -c 1 spin mem 300 &
start --max-slowdown 15
eventually 20 "the task is slowed" is 1100000 truth cpu1.khz

share_counted() { count -c 1 instructions,cycles,ref-cycles sleep 1 | awk '{ ns[$1] = $2 } END { print ns["running_ns"] / ns["enabled_ns"] }'; }
within "a profiler shares the counters" "$(share_counted)" 0.1 0.9
count -x -c 1 instructions,cycles,ref-cycles sleep 6 >/dev/null &
hears "the counters of CPU 1 give nothing"
truth --reset && sleep 1 && snapshot
same "a CPU whose counters are taken stays at the top" "$(last cpu1.busy_ns.2200000)" "$(last cpu1.busy_ns)"
wait $!
eventually 20 "and is slowed again afterwards" is 1100000 truth cpu1.khz
seeker pause
same "a pause restores the clocks" "$(settings)" "$before"
same "and frees the counters" "$(share_counted)" 1
seeker resume
eventually 20 "governing goes on" is 1100000 truth cpu1.khz
stop
same "settings" "$(settings)" "$before"
