# shellcheck shell=sh disable=SC2154
# The daemon's cost in counts: wake-ups at rest, and system calls and interrupts per tick.
# quick: --cpus 4
# full: --cpus 4 --param refcycles=0
tracing=/sys/kernel/tracing
seconds=4
[ "$tier" = quick ] || seconds=10
wakeups() { awk '$1 == "voluntary_ctxt_switches:" { n += $2 } END { print n }' /proc/"$daemon"/task/*/status; }
traced() { grep -c "$1" trace; }

# Traces the daemon's system calls, and every CPU's interrupts from other CPUs, for a while.
trace() {
	echo "common_pid == $daemon" >$tracing/events/raw_syscalls/sys_enter/filter
	echo raw_syscalls:sys_enter irq_vectors:call_function_single_entry >$tracing/set_event
	sleep $seconds
	: >$tracing/set_event
	cat $tracing/trace >trace
	: >$tracing/trace
}

governor performance
for options in "--max-slowdown 5%" "--delta 4 --interval 125"; do
	# shellcheck disable=SC2086 # several words
	start $options
	sleep 2
	first=$(wakeups)
	sleep $seconds
	within "$options: wake-ups a second at rest" "($(wakeups) - $first) / $seconds" 0 2

	# The work and the daemon keep off CPUs 2 and 3, which stay idle.
	taskset -ap -c 0 "$daemon" >/dev/null
	taskset -p -c 0 $$ >/dev/null
	taskset -c 1 spin mem 60 &
	sleep 2
	trace
	kill $!
	ticks=$(traced 'NR 286 ') # timerfd_settime
	within "$options: system calls per tick" "$(traced sys_enter) / $ticks" 2 10
	within "$options: interrupts of the busy CPU per tick" "$(traced '\[001\].*call_function') / $ticks" 0 1
	within "$options: interrupts of two idle CPUs per tick" "$(traced '\[00[23]\].*call_function') / $ticks" 0 0.05
	[ "$options" = "--max-slowdown 5%" ] || same "a steady layout writes no speed" "$(traced 'NR 18 ')" 0 # pwrite64
	awk '/sys_enter/ { n[$(NF - 6)]++ } END { for (call in n) printf "%s:%d ", call, n[call]; print "" }' trace
	stop
	taskset -p -c 0-3 $$ >/dev/null
done
