# shellcheck shell=sh disable=SC2154
# The owner's choices stand, masks do not spread, and all come back whole.
# quick: --cpus 4
narrowed() { [ "$(mask "$1")" != 0-3 ]; }
within_pin() { mask "$1" | grep -qx "$2"; }
# never_strays PID PATTERN WHAT: for about two seconds.
never_strays() {
	for _ in $(seq 12); do
		within_pin "$1" "$2" || break
		sleep 0.1
	done
	same "$3" "$(mask "$1" | grep -cx "$2")" 1
}
governor ondemand
before=$(settings)

# A shell that computes until told to fork, so that it is narrowed when it does. Its name makes that cheap.
cp /bin/busybox /tmp/sh
/tmp/sh -c 'printf memwait >/proc/self/comm; until [ -e /tmp/fork ]; do :; done; sleep 300 & echo $! >/tmp/child; while :; do :; done' &
parent=$!
taskset -c 2-3 spin cpu 300 &
pinned=$!
spin mem 300 &
free=$!
start --delta 4 --interval 125
eventually 20 "a free task is narrowed" narrowed $free
truth --reset
never_strays $pinned '[23]\|2-3' "a pinned task's mask stays within its pin"
same "and it never runs outside" "$(($(truth cpu0.run_ns.cpu) + $(truth cpu1.run_ns.cpu)))" 0

eventually 20 "the parent is narrowed" narrowed $parent
: >/tmp/fork
eventually 10 "it forks" test -s /tmp/child
eventually 5 "its child does not keep the mask" is 0-3 mask "$(cat /tmp/child)"

echo 0 >"$cpus/cpu1/online"
hears "the online CPUs are now 0,2-3"
sleep 1
echo 1 >"$cpus/cpu1/online"
hears "the online CPUs are now 0-3"

taskset -p -c 0-1 $pinned >/dev/null
never_strays $pinned '[01]\|0-1' "a taskset in mid-run stands"

echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/job
echo 2-3 >/sys/fs/cgroup/job/cpuset.cpus
echo $free >/sys/fs/cgroup/job/cgroup.procs
eventually 2 "its new cgroup is noticed" sh -c "seeker status --json | jq -e '.tasks[] | select(.tid == $free) | .cgroup == \"/job\"'"
never_strays $free '[23]\|2-3' "a cpuset in mid-run stands"

# More runnable tasks than CPUs, under a fork storm.
crowd=
for name in cpu mem cpu mem; do
	spin $name 300 &
	crowd="$crowd $!"
done
timeout 0.5 sh -c 'while :; do /bin/true; done' 2>/dev/null
same "a fork storm leaves no problem" "$(seeker status --json | jq -c .problems)" '[]'

stop
same "settings" "$(settings)" "$before"
same "the new pin is what comes back" "$(mask $pinned)" 0-1
same "a task in a cpuset has all of it" "$(mask $free)" 2-3
echo 0-3 >/sys/fs/cgroup/job/cpuset.cpus
same "and grows with it" "$(mask $free)" 0-3
for task in $parent $crowd $$; do same "task $task has every CPU" "$(mask "$task")" 0-3; done

# shellcheck disable=SC2086 # several words
kill $parent $free $pinned $crowd
for name in cpu mem cpu; do spin $name 300 & done
last=$!
start --allowed-cpus 2 --delta 4 --interval 125
gathered() { truth --reset && sleep 0.5 && [ "$(awk '/^cpu[23].run_ns.(cpu|mem)/ { n += $2 } END { print n }' /proc/lab_truth)" = 0 ]; }
eventually 2 "--allowed-cpus brings tasks in from the other CPUs" gathered
same "and leaves those to their governor" "$(cat "$cpus/cpufreq/policy3/scaling_governor")" ondemand
stop
same "and lets the tasks go" "$(mask $last)" 0-3
