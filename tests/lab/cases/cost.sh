# shellcheck shell=sh disable=SC2154,SC3045
# The daemon's cost in counts: wake-ups at rest, and system calls and interrupts per tick.
# A PMU that cannot sample must interrupt each CPU, which shows that those interrupts are seen.
# full: --cpus 4
# full: --cpus 4 --param sampling=0
tracing=/sys/kernel/tracing
seconds=10
traced() { grep -c "$1" trace; }

mkfifo silence
rest() { read -rt "$1" _ <>silence; }

# Counts the wake-ups of all the daemon's threads, away from the moments when this script runs.
wakeups() {
	echo sched:sched_wakeup >$tracing/set_event
	echo >$tracing/trace_marker
	rest $((seconds + 2))
	: >$tracing/set_event
	awk -v seconds=$seconds '/tracing_mark_write/ { from = $4 + 1.5 }
		/sched_wakeup: comm=seeker/ && from && $4 + 0 > from && $4 + 0 <= from + seconds { n++ }
		END { print n + 0 }' $tracing/trace
	: >$tracing/trace
}

# These run on the CPU that is interrupted to read or to change a perf event.
printf 'p:perf_%s %s\n' read __perf_event_read change event_function >$tracing/kprobe_events
# The scheduler interrupts one idle CPU to balance load, whenever any task wakes often.
echo 'p:balance nohz_csd_func' >>$tracing/kprobe_events
trace() {
	echo "common_pid == $daemon" >$tracing/events/raw_syscalls/sys_enter/filter
	truth --reset
	echo raw_syscalls:sys_enter irq_vectors:call_function_single_entry 'kprobes:*' >$tracing/set_event
	rest 5
	: >$tracing/set_event
	snapshot
	# Turning the tracing on and off interrupts every CPU, so the two ends are left out.
	awk '/^#/ { next } !from { from = $4 + 0.5 } $4 + 0 > from && $4 + 0 <= from + 4' $tracing/trace >trace
	: >$tracing/trace
}

governor performance
# This wakes twice a second by itself, on whichever CPU is idle.
taskset -p -c 0 "$(pidof kcompactd0)" >/dev/null
for options in "--max-slowdown 5%" "--delta 4 --interval 125"; do
	# shellcheck disable=SC2086 # several words
	start $options
	if [ "$(param sampling)" = Y ]; then
		within "$options: wake-ups a second at rest" "$(wakeups) / $seconds" 0.3 2
		low=0 high=0 reads=0
	else
		# Each CPU must be read, which is counted apart.
		low=1.8 high=2.2 reads=$(nproc)
	fi

	# The work and the daemon keep off CPUs 2 and 3, which stay idle.
	taskset -ap -c 0 "$daemon" >/dev/null
	taskset -p -c 0 $$ >/dev/null
	taskset -c 1 spin mem 60 &
	# The daemon times its first writes, which is a cost of starting and not of a tick.
	rest 10
	trace
	kill $!
	ticks=$(traced 'NR 286 ') # timerfd_settime
	within "$options: system calls per tick" "$(traced sys_enter) / $ticks - $reads" 2 10
	within "$options: counter reads on two idle CPUs per tick" "$(traced '\[00[23]\].*perf_') / $ticks" $low $high
	if [ "$(param sampling)" = Y ]; then
		within "$options: interrupts of the busy CPU per tick" "$(traced '\[001\].*call_function') / $ticks" 0 1
		balancing=$(traced '\[00[23]\].* balance:')
		within "$options: the scheduler's interrupts of two idle CPUs per tick" "$balancing / $ticks" 0 1
		within "$options: all others" "($(traced '\[00[23]\].*call_function') - $balancing) / $ticks" 0 0.05
	fi
	within "$options: writes of a speed, each of which changes it" "$(traced 'NR 18 ')" 0 \
		"$(awk '/transitions/ { n += $2 } END { print n + 0 }' /tmp/last)"
	stop
	taskset -p -c 0-3 $$ >/dev/null
done
