# shellcheck shell=sh disable=SC2154
# A hidden power limit that holds a clock at its last ceiling is no fault, and a clock that is stuck is one.
# The limit allows one CPU its top speed, and four only their second step. At the slowest step the
# counters could not tell the two apart.
# full: --cpus 4 --param limit_mw=19000
governor performance
start --max-slowdown 5% --no-log
taskset -c 1 spin mem 600 &
runs_at 1 1400000 "memory-bound work is slowed"
sleep 3

others=
for cpu in 0 2 3; do
	taskset -c $cpu spin mem 600 &
	others="$others $!"
done
sleep 3
truth --reset
sleep 8
snapshot
within "the power is at the limit or under it, in watts" "$(last energy_uj) * 1e3 / $(last elapsed_ns)" 14 19.1
same "complaints about a clock" "$(grep -c 'the clock of CPU' daemon.err) $(seeker status --json | jq -c .problems)" "0 []"

# shellcheck disable=SC2086 # one word per task
kill $others
sleep 5
# The clock must stick while it is slow, and a probe may be under way.
for _ in 1 2 3 4 5; do
	echo 0 >/sys/module/lab/parameters/stuck
	runs_at 1 1400000 "with the limit gone, it is slowed again"
	echo 1 >/sys/module/lab/parameters/stuck
	! is 1400000 truth cpu1.khz || break
done
hears "the clock of CPU 1"
stop
