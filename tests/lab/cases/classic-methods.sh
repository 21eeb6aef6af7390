# shellcheck shell=sh disable=SC3043,SC2154
# Each scheduler and each mutator governs tasks that are older than the daemon.
# full: --cpus 4
# host: cp "$ROOT/tests/lab/cases/classic-common" .
# shellcheck source=/dev/null
. classic-common

before=$(settings)
spin_mix
for method in '--scheduler select' '--scheduler adaptive' '--scheduler off' '--mutator optimal' \
	'--mutator static --init-layout 0,0,4,4' '--scheduling-method 0 --allowed-states 0,1,4'; do
	# shellcheck disable=SC2086 # one word per option
	start --delta 4 --interval 125 --no-log $method
	sleep 2
	watch_for 1.5
	case $method in
	# The memory-bound tasks' IPC lies in select's second and third bands.
	*select)
		within "compute-bound time in the top state" "$(share cpu 2200)" 0.9 1
		within "memory-bound time in the middle states" "$(share mem '1400|1700')" 0.8 1
		;;
	*) assert_sorted ;;
	esac
	case $method in
	*off) for task in $mix; do same "task $task is not moved" "$(mask "$task")" 0-3; done ;;
	*0,1,4) same "time at the states left out" "$(grew 'cpu[0-3].busy_ns.(1700|2000)000')" 0 ;;
	*0,0,4,4) same "changes of speed" "$(grew 'cpu[0-3].transitions')" 0 ;;
	esac
	stop
done
end_mix

# The baselines go by load, so a memory-bound task runs fast.
taskset -c 1 spin mem 600 &
for mutator in ondemand conservative; do
	start --interval 125 --mutator $mutator --init-layout 2,0,2,2 --no-log
	sleep 1.5
	watch_for 1
	within "$mutator: the busy CPU's time at the top" "$(share mem 2200)" 0.9 1
	same "$mutator: the idle CPUs' speeds" "$(last cpu0.khz) $(last cpu2.khz) $(last cpu3.khz)" \
		"1100000 1100000 1100000"
	stop
done
same "governors and limits afterwards" "$(settings)" "$before"
