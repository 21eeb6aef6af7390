# shellcheck shell=sh disable=SC2154
# A power limit that holds a clock at its last ceiling is no fault, and a clock that is stuck is one.
# The limit allows one CPU its top speed, and four only their slowest.
# full: --cpus 4 --param limit_mw=13500
governor performance
start --max-slowdown 20% --no-log
taskset -c 1 spin mem 600 &
runs_at 1 1100000 "memory-bound work is slowed"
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
within "under the limit, time at the slowest speed" "$(last class.mem.run_ns.1100000) / $(last class.mem.run_ns)" 0.9 1
same "complaints about a clock" "$(grep -c 'the clock of CPU' daemon.err) $(seeker status --json | jq -c .problems)" "0 []"

# shellcheck disable=SC2086 # one word per task
kill $others
sleep 5
# The clock must stick while it is slow, and a probe may be under way.
for _ in 1 2 3 4 5; do
	echo 0 >/sys/module/lab/parameters/stuck
	runs_at 1 1100000 "with the limit gone, it is slowed again"
	echo 1 >/sys/module/lab/parameters/stuck
	! is 1100000 truth cpu1.khz || break
done
hears "the clock of CPU 1"
stop
