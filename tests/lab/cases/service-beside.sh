# shellcheck shell=sh disable=SC2154
# A batch job that starts on the clock of a service whose budget is 0 %, with another clock to spare.
# full: --cpus 4 --param domain=2

governor performance
taskset -p -c 0 $$ >/dev/null
printf 'max-slowdown = 5\n[budgets.program]\ncpu = 0\n' >/tmp/config
start --config /tmp/config --no-log --json
truth --reset
taskset -c 1 requests cpu 24 5 3e6 >responses &
service=$!
taskset -c 0 spin mem 24 &
batch=$!
sleep 0.2
taskset -p -c 0-3 $batch >/dev/null
sleep 20
same "the batch job's mask" "$(mask $batch)" 0-3
wait $batch $service
keep beside
stop
assert_saving mem
assert_bound mem
within "the service's running time over its base, in %" "$(figure clock-slowdown cpu)" 0 0.5
