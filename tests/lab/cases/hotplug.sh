# shellcheck shell=sh disable=SC2154,SC2086,SC3043
# Masks and limits come back whole, whenever CPUs go and come.
# quick: --cpus 4
# full: --cpus 4 --param domain=2
switch() { echo "$2" >"$cpus/cpu$1/online"; }
masks() { for task in "$@"; do mask "$task"; done | sort -u | xargs; }
narrowed() { [ "$(masks $tasks)" != 0-3 ]; }
governor performance
before=$(settings)
tasks=
for name in cpu mem mem; do
	spin $name 300 &
	tasks="$tasks $!"
done
# A budget moves tasks only where clocks are shared.
options="--delta 4 --interval 125"
[ "$(param domain)" = 1 ] || options="--max-slowdown 15"
# begin: starts the daemon, and waits until it has something to give back.
begin() {
	start $options --no-log
	if [ "$(param domain)" = 1 ]; then eventually 20 "a task is narrowed" narrowed; else sleep 2; fi
}
all_back() { same "$1" "$(masks $tasks) $(settings) $(find /run/seeker -name journal)" "0-3 $before "; }

begin
for cpu in 1 2 3 1 2 3; do
	switch $cpu 0 && sleep 0.5
	switch $cpu 1 && sleep 0.5
done
stop
all_back "after CPUs went and came in turn"

begin
switch 3 0
seeker pause
switch 3 1
restored() { [ "$(masks $tasks) $(settings)" = "0-3 $before" ]; }
eventually 5 "a paused daemon restores a CPU that returns" restored
stop
all_back "after a pause with a CPU offline"

begin
switch 3 0
kill -KILL $daemon
wait $daemon 2>/dev/null
seeker restore
switch 3 1
seeker restore
all_back "after a kill with a CPU offline"
kill $tasks

# With CPU 3 offline this task has all that there are, so classic moves it. Its pin must outlast that.
taskset -c 0-2 spin mem 300 &
pinned=$!
taskset -c 0 spin cpu 300 &
switch 3 0
start --delta 4 --interval 125 --no-log
is_narrowed() { [ "$(mask $pinned)" != 0-2 ]; }
eventually 20 "a pinned task is narrowed" is_narrowed
kill -STOP $daemon
for cpu in 1 2; do switch $cpu 0 && switch $cpu 1; done
switch 3 1
kill -KILL $daemon
wait $daemon 2>/dev/null
seeker restore
same "a pin outlasts hotplug that nobody saw" "$(mask $pinned)" 0-2

start --delta 4 --interval 125 --no-log
kill -STOP $daemon
switch 2 0 && switch 2 1
kill -CONT $daemon
hears "the online CPUs are now 0-3"
stop
